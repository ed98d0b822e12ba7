"""End-to-end cultivation. FOLDER holds e2e_d{3,5}_{s,t}.stim.xz and clifft_gap_counts.json.

python benchmarks/end_to_end.py agreement FOLDER    discards and gap histograms against Clifft's
python benchmarks/end_to_end.py rates FOLDER OUT    the error rates of T and S above a gap of 100, by runs
"""

import json
import lzma
import re
from pathlib import Path

import numpy as np
import stim
import typer
from long_call import timed_counts
from scipy.stats import chi2_contingency

import qecsweep
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.scaling import scale_noise
from qecsweep_kernels.circuit.text import format_circuit

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)
GATES = {"t_gate": ("t", "exp_val"), "s_proxy": ("s", "observables")}
FEWEST_EXPECTED = 20  # bins with fewer shots are pooled


def framed(text):
    """Of the logical X, Y and Z it keeps Y, whose frame the published circuits gather in observable 0."""
    return re.sub(r"EXP_VAL [^Y\n]*$", "", text, flags=re.MULTILINE).replace("EXP_VAL", "EXP_VAL(0)")


def circuit(folder, distance, variant, p=0.001):
    text = lzma.decompress((folder / f"e2e_d{distance}_{variant}.stim.xz").read_bytes()).decode()
    return format_circuit(scale_noise(parse_circuit(framed(text)), p / 0.001))


def stim_run(text):
    """Stim samples the circuit with S, and PyMatching finds the gaps."""
    decoder = qecsweep.Decoder(text, "desaturation", device="cpu", gaps=True)
    sampler = stim.Circuit(text).compile_detector_sampler(seed=1)
    return lambda shots: decoder.decode(sampler.sample(shots, bit_packed=True), bit_packed=True)


def p_value(ours, theirs):
    """That two lists of counts come from one distribution."""
    table = np.array([ours, theirs], float)
    is_small = table.sum(axis=0) * table.sum(axis=1).min() < FEWEST_EXPECTED * table.sum()
    table = np.column_stack([table[:, ~is_small], table[:, is_small].sum(axis=1)])
    table = table[:, table.any(axis=0)]
    return chi2_contingency(table, correction=False).pvalue if table.any(axis=1).all() else np.nan


def published(folder):
    return json.loads((folder / "clifft_gap_counts.json").read_text())


def compared(shots, histogram, theirs):
    """Each p-value is that of a chi-squared test."""
    both = (shots, histogram), (theirs["shots"], theirs["custom_counts"])
    keys = {letter: sorted({key for _, h in both for key in h if key[0] == letter}) for letter in "CE"}
    correct, wrong = ([[h.get(key, 0) for key in keys[letter]] for _, h in both] for letter in "CE")
    totals = [(n, sum(c), sum(e)) for (n, _), c, e in zip(both, correct, wrong, strict=True)]
    tests = {
        "discards": [(n - c - e, c + e) for n, c, e in totals],
        "errors": [(c, e) for _, c, e in totals],
        "C": correct,
        "E": wrong,
    }
    return (
        f"d={theirs['dcolor']} {theirs['circuit']} p={theirs['noise']}: {shots:.3g} attempts, "
        f"{totals[0][1] + totals[0][2]} kept, {totals[0][2]} errors; p-values: "
        + ", ".join(f"{name} {p_value(*counts):.2g}" for name, counts in tests.items())
    )


@app.command()
def agreement(folder: Path, seconds: float = 1, only: int | None = None):
    """--seconds is for each of the ten points. --only takes one, by its index."""
    for theirs in published(folder) if only is None else [published(folder)[only]]:
        variant, score = GATES[theirs["circuit"]]
        text = circuit(folder, theirs["dcolor"], variant, theirs["noise"])
        sampler = qecsweep.Sampler(text, decoder="desaturation", score=score, gaps=True, seed=1)
        ours, _ = timed_counts(sampler, seconds)
        print(compared(ours.shots, ours.custom_counts, theirs), flush=True)


@app.command()
def rates(folder: Path, out: Path, seconds: float = 300):
    """--seconds is for each of the two. A second call with more of them goes on where the first ended."""
    for gate in GATES:
        rate_above_cut(folder, out, gate, seconds)


def rate_above_cut(folder, out, gate, seconds):
    variant, score = GATES[gate]
    out.mkdir(parents=True, exist_ok=True)
    path = out / f"e2e_d5_{variant}.stim"
    path.write_text(circuit(folder, 5, variant))
    config = {"circuits": str(path), "decoder": "desaturation", "score": score, "min_gap": 100, "seed": 2}
    config["gaps"] = True  # the comparison reads other cuts too
    (row,) = qecsweep.run(config | {"stop": {"max_seconds": seconds}}, out / gate, local=True).itertuples()
    print(
        f"{gate}: {row.shots} attempts in {row.seconds:.1f} s. Above the cut, {row.errors} errors in "
        f"{row.shots - row.discards} kept: {row.error_rate_low:.3g} to {row.error_rate_high:.3g}"
    )
    for theirs in published(folder):
        if (theirs["circuit"], theirs["dcolor"], theirs["noise"]) == (gate, 5, 0.001):
            print(compared(row.shots, dict(row.custom_counts), theirs))


if __name__ == "__main__":
    app()
