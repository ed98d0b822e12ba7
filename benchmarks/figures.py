"""Measures every figure of docs/performance.md, and prints each of its tables as soon as that is complete.

The FOLDERS are searched for the public circuits by name, as .stim or .stim.xz, and for Sycamore's shots.
A figure that cannot be had says why, and the rest go on. Progress and exact counts go to the standard error.
"""

from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import measurements
import typer
from accuracy import read
from end_to_end import framed, stim_run
from turns import Job, Turns

from decoding import Memory, memory_circuit
from leakage import CHANNELS, clifft_run, leaky_memory
from qecsweep.codes.generators import GENERATORS
from qecsweep.statistics.intervals import exact_interval
from qecsweep_kernels.hardware.devices import device_name, resolve_device
from relaxation import relaxing_memory, tableau_run, twirled_memory

SYCAMORE = [f"surface_code_bZ_d5_r{rounds:02}_center_5_5" for rounds in (1, 5, 9, 13)]
PUBLISHED = {
    "bb144_p001": "9.0e-8, GARI",
    "bb144_p003": "6.9e-5, GARI",
    "bb72_si002": "6.3e-3, Tesseract",
    "bb144_si002": "4.0e-5, NVIDIA's TCBP-JOBS",
    "colour9": "5.9e-5, Tesseract",
    "colour11": "7.7e-6, Tesseract",
    "surface7_si002": "1.55e-3, Tesseract",
    "surface11_si002": "1.6e-4, Tesseract",
    "tcnot5": "",
}
# In times --seconds, for `best` on circuits with so few errors that a hundred take long.
LONGER = {"bb144_p001": 3, "bb144_p003": 6, "bb144_si002": 6, "colour11": 30}
FRESH_SEED = 2  # no setting of a decoder was tuned on its shots
BRIEF = 0.2  # of --seconds, for a row that needs no errors
_SHOWN_CHARACTERS = 80


def number(value, digits=2):
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return f"{mantissa}e{int(exponent)}" if value else "0"


def error_rate(found):
    errors, shots = found["errors"], found["shots"]
    if not errors:
        return f"below {number(exact_interval(0, shots)[1])}"
    return f"{number(errors / shots, 3 if errors > 1000 else 2)} ({errors:,})"


@dataclass(frozen=True)
class Cell:
    job: Job
    show: object = lambda found: number(found["rate"])

    def __str__(self):
        found = self.job.result
        if isinstance(found, str):
            return " ".join(found.replace("|", "/").split())[:_SHOWN_CHARACTERS]
        return self.show(found)


def errors_and_rate(job):
    return Cell(job, error_rate), Cell(job)


@dataclass(frozen=True)
class Setting:
    """Makes the jobs. A circuit is the name of a public one, or a function that gives its text."""

    folders: list[Path]
    device: str
    seconds: float
    whole_sinter: bool

    def find(self, *names):
        return next((path for folder in self.folders for name in names for path in folder.rglob(name)), None)

    def job(self, title, takes, circuit, prepare, needs=None, edit=None):
        """`prepare` takes the function that gives the text, which `edit` changes."""
        if needs and not find_spec(needs):
            return Job(title, None, takes, "not installed")
        if isinstance(circuit, str):
            if not (path := self.find(f"{circuit}.stim", f"{circuit}.stim.xz")):
                return Job(title, None, takes, f"no {circuit}.stim")
            circuit = partial(read, path)
        return Job(title, partial(prepare, (lambda: edit(circuit())) if edit else circuit), takes)

    def ours(self, title, circuit, share=BRIEF, takes="device", edit=None, **settings):
        device = self.device if takes == "device" else "cpu"
        prepare = partial(measurements.counting, seconds=share * self.seconds, device=device, **settings)
        shown = (f"{key} = {value}" for key, value in settings.items() if value)
        return self.job(", ".join([title, *shown, device]), takes, circuit, prepare, edit=edit)

    def peer(self, title, circuit, make_run, needs=None):
        def prepare(text):
            return measurements.peer(lambda: make_run(text()), 2 * BRIEF * self.seconds)

        return self.job(title, "core", circuit, prepare, needs)


def generated(generator, p, **size):
    return lambda: GENERATORS[generator](**size).replace("{p}", str(p))


def sampling(setting):
    yield "Circuit", "Post-selected", "GPU", "One core", "Clifft", "Tsim", "xtim"
    for name, postselect, peers in (
        ("cultivation_d3", "all", 3),
        ("cultivation_d5", "all", 3),
        ("distillation", "all", 2),
        ("surface_d9", "all", 1),
        ("coherent_d3_r3", "all", 1),
        ("cultivation_d5", "none", 1),
        ("coherent_d5_r5", "none", 1),
    ):
        ours = partial(setting.ours, name, name, postselect=postselect, reference="raw")
        # An unrolled kernel is built only once the branch cache is full.
        cells = [Cell(ours(warm_seconds=setting.seconds * (postselect == "none"))), Cell(ours(takes="core"))]
        for peer in ("clifft", "tsim", "xtim")[:peers]:
            workload = {"postselect": postselect == "all", "seconds": 2 * BRIEF * setting.seconds}
            prepare = partial(measurements.bench_peer, peer, **workload)
            cells.append(Cell(setting.job(f"{name}, {peer}", "core", name, prepare, needs=peer)))
        yield f"`{name}`", postselect, *cells, *[""] * (3 - peers)


def cultivation(setting):
    yield "Gate", "With gaps", "Without", "Stim and PyMatching with gaps, one core"
    ours = partial(setting.ours, "e2e_d5_t", "e2e_d5_t", edit=framed, decoder="desaturation", score="exp_val")
    yield "T", Cell(ours(gaps=True)), Cell(ours()), ""
    ours = partial(setting.ours, "e2e_d5_s", "e2e_d5_s", decoder="desaturation")
    yield "S", Cell(ours(gaps=True)), "", Cell(setting.peer("e2e_d5_s, Stim", "e2e_d5_s", stim_run))


def matching(setting):
    yield "Decoder", "d", "p", "Shots/s", "sinter", "With gaps", "With `min_gap = 50`"
    cases = [
        (Memory(11, 0.001), "matching"),
        (Memory(25, 0.001), "matching"),
        (Memory(11, 0.007), "matching"),
        (Memory(25, 0.007), "matching"),
        (Memory(11, 0.001), "correlated_matching"),
    ]
    sinter = Job("sinter", partial(measurements.sinter_rates, cases, setting.seconds), "host")
    for memory, name in cases:
        ours = partial(setting.ours, str(memory), partial(memory_circuit, *memory), decoder=name)
        theirs = Cell(sinter, lambda found, key=f"{memory} {name}": number(found[key]))
        gaps = (Cell(ours(gaps=True)), Cell(ours(min_gap=50))) if memory.p == 0.001 else ("", "")
        yield f"`{name}`", memory.d, memory.p, Cell(ours()), theirs, *gaps


def errors(setting):
    yield "Circuit", "`best` (errors)", "Shots/s", "`relay` (errors)", "Shots/s", "Best published"
    decoders = "best", "relay"
    for name, published in PUBLISHED.items():
        shares = zip(decoders, (LONGER.get(name, 0.7), 0.5), strict=True)
        jobs = (
            setting.ours(name, name, share, decoder=decoder, seed=FRESH_SEED) for decoder, share in shares
        )
        yield f"`{name}`", *(cell for job in jobs for cell in errors_and_rate(job)), published
    folders, cells = [*map(setting.find, SYCAMORE)], []
    for decoder in decoders:
        prepare = partial(measurements.sycamore, folders, decoder, setting.seconds, setting.device)
        cells += errors_and_rate(
            Job(f"Sycamore, {decoder}", prepare, result=None if all(folders) else "no shots")
        )
    yield "Sycamore, d = 5", *cells, "1.34e-1 (26,770), a tensor network"


def long_circuits(setting):
    yield "Circuit", "Decoder", "Error rate (errors)", "Shots/s"
    bicycle, colour = (
        partial(generated, "bivariate_bicycle:memory_z", 0.002),
        "color_code:superdense_memory_z",
    )
    stream = generated("surface_code:rotated_memory_z", 0.001, d=25, rounds=10**6)
    for title, circuit, decoder, share, first_shots in (
        ("`tcnot9`", "tcnot9", "matching", BRIEF, None),
        ("`tcnot9`", "tcnot9", "correlated_matching", BRIEF, None),
        ("`tcnot13`", "tcnot13", "correlated_matching", BRIEF, None),
        ("Surface code, d = 25, a million rounds, p = 0.001", stream, "matching", BRIEF, 1),
        ("Colour code, d = 9, p = 0.003", generated(colour, 0.003, d=9), "relay", BRIEF, None),
        ("The same at d = 15", generated(colour, 0.003, d=15), "relay", 0.5, 64),
        ("The same at d = 21", generated(colour, 0.003, d=21), "relay", 2, 64),
        ("`bb288_si002`", "bb288_si002", "relay", 0.6, None),
        ("[[144,12,12]], 120 rounds, p = 0.002", bicycle(code="bb144", rounds=120), "relay", 1, 64),
        ("[[756,16,34]], 34 rounds, p = 0.002", bicycle(code="bb756", rounds=34), "relay", 0.4, 64),
    ):
        job = setting.ours(title, circuit, share, decoder=decoder, first_shots=first_shots)
        yield title, f"`{decoder}`", *errors_and_rate(job)


def leakage(setting):
    yield "Noise", "GPU", "One core", "Clifft", "With `matching` and heralds"
    heralds = {"loss_herald": 1, "leakage_herald": 1}
    for name in CHANNELS:
        circuit = partial(leaky_memory, name)
        ours = partial(setting.ours, name, circuit)
        clifft = setting.peer(f"{name}, Clifft", circuit, clifft_run, needs="clifft")
        jobs = ours(), ours(takes="core"), clifft, ours(decoder="matching", leakage=heralds)
        yield f"`{name}`", *map(Cell, jobs)


def relaxation(setting):
    yield "Noise", "GPU", "One core", "Stim's tableau", "With `matching`"
    ours = partial(setting.ours, "relaxation", partial(relaxing_memory, 11))
    tableau = setting.peer("relaxation, Stim", lambda: 11, tableau_run)
    yield "Exact", *map(Cell, (ours(), ours(takes="core"), tableau, ours(decoder="matching")))
    yield "Twirled", "", "", "", Cell(setting.ours("twirl", partial(twirled_memory, 11), decoder="matching"))


def recorded(setting):
    yield "Task", "GPU", "One core", "Stim and PyMatching"
    seconds, places = BRIEF * setting.seconds, (("device", setting.device), ("core", "cpu"))
    file = partial(measurements.recorded_file, seconds)
    jobs = [Job(f"file, {device}", partial(file, device), takes) for takes, device in places]
    jobs.append(Job("file, Stim", partial(file, "cpu", is_peer=True), "core"))
    yield "From a `b8` file of measurements to errors, d = 5", *map(Cell, jobs)

    def stim_sampler(circuit):
        return partial(circuit.compile_detector_sampler().sample, bit_packed=True, separate_observables=True)

    circuit = partial(memory_circuit, 11, 0.001)
    arrays = partial(measurements.arrays, circuit, seconds)
    jobs = [Job(f"arrays, {device}", partial(arrays, device), takes) for takes, device in places]
    jobs.append(setting.peer("arrays, Stim", circuit, stim_sampler))
    yield "Packed shots into the host's arrays, d = 11", *map(Cell, jobs)


def commands(setting):
    yield "Command", "Seconds"
    ours = Job("qecsweep run", partial(measurements.whole_commands, "threshold"), "host")
    titles = {
        "default": "`qecsweep run`",
        "cold": "The same, with no kernels on disk",
        "ray": "`qecsweep run --ray`",
    }
    for key, title in titles.items():
        yield title, Cell(ours, lambda found, key=key: f"{found[key]:.1f}")
    skipped = None if setting.whole_sinter else "needs --whole-sinter"
    sinter = Job("sinter collect", partial(measurements.whole_sinter, "threshold"), "host", skipped)
    yield (
        "`sinter collect`, with PyMatching on all cores",
        Cell(sinter, lambda found: f"{found['seconds']:.0f}"),
    )


# Each part yields its table's header and then its rows. The parts of a wave are set up together.
WAVES = (
    {"errors": errors, "long": long_circuits},
    {
        "sampling": sampling,
        "cultivation": cultivation,
        "matching": matching,
        "leakage": leakage,
        "relaxation": relaxation,
        "recorded": recorded,
        "commands": commands,
    },
)
PARTS = WAVES[0] | WAVES[1]


def jobs_of(table):
    return list(dict.fromkeys(cell.job for row in table for cell in row if isinstance(cell, Cell)))


def markdown(table):
    header, *rows = ("| " + " | ".join(map(str, row)) + " |" for row in table)
    return "\n".join([header, "|---" * len(table[0]) + "|", *rows])


def main(
    folders: Annotated[list[Path], typer.Argument(exists=True, file_okay=False)],
    parts: Annotated[str, typer.Option(help="Separated by commas.")] = ",".join(PARTS),
    seconds: Annotated[float, typer.Option(min=1e-3, help="For a row of errors. Most get a fifth.")] = 5,
    out: Annotated[Path | None, typer.Option(help="The tables are also appended here.")] = None,
    device: Annotated[str, typer.Option(help="gpu, or cpu for a trial.")] = "gpu",
    whole_sinter: Annotated[bool, typer.Option(help="Also sinter's whole command: 90 s more.")] = False,
    patience: Annotated[float, typer.Option(help="The most seconds for one set-up.")] = 120,
):
    if unknown := set(parts.split(",")) - set(PARTS):
        raise typer.BadParameter(f"There is no part {min(unknown)!r}. Choose from {', '.join(PARTS)}.")
    setting = Setting(folders, resolve_device(device), seconds, whole_sinter)
    tables = {name: list(PARTS[name](setting)) for name in parts.split(",")}
    waves = [[job for name in wave if name in tables for job in jobs_of(tables[name])] for wave in WAVES]

    def show_complete():
        for name in [name for name in tables if all(job.result for job in jobs_of(tables[name]))]:
            text = f"## {name}, on {where}\n\n{markdown(tables.pop(name))}\n"
            print(text, flush=True)
            if out:
                with out.open("a") as file:
                    print(text, file=file)

    where = device_name(setting.device)
    show_complete()
    Turns(patience + 3 * seconds, show_complete).run(waves)


if __name__ == "__main__":
    main.__doc__ = __doc__
    typer.run(main)
