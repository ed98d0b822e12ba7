"""The options by which `decode` and `learn` name an experiment's files."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

from qecsweep.cli.options import format_of
from qecsweep_kernels.errors import InputError

if TYPE_CHECKING:
    from qecsweep_kernels.circuit.model import Circuit
    from qecsweep_kernels.shots.recorded import Recording, ShotFile

InFormat = Literal["01", "b8", "r8", "ptb64", "hits", "dets", "npy", "parquet"]

Events = Annotated[
    Path, typer.Option("--in", metavar="FILE", help="The detection events, or the measurements.")
]
EventsFormat = Annotated[InFormat | None, typer.Option(help="Default: the ending of --in.")]
Measurements = Annotated[
    bool, typer.Option("--measurements", help="--in holds measurements, which give the true flips too.")
]
Soft = Annotated[
    bool, typer.Option("--soft", help="Those are probabilities of 1: a .npy file, or a byte each in a .u8.")
]
Sweep = Annotated[Path | None, typer.Option(metavar="FILE", help="The sweep bits of those measurements.")]
SweepFormat = Annotated[
    InFormat | None, typer.Option(help="Default: the ending of --sweep, or else as --in.")
]
Appended = Annotated[
    bool, typer.Option("--appended-observables", help="In --in, each shot ends with its true flips.")
]


@dataclass(frozen=True, slots=True)
class ShotInputs:
    events: Path
    in_format: InFormat | None
    measurements: bool
    soft: bool
    sweep: Path | None
    sweep_format: InFormat | None
    appended: bool
    observables: Path | None = None
    observables_format: InFormat | None = None

    def __post_init__(self) -> None:
        if self.observables and self.appended:
            raise InputError("Give either --observables or --appended-observables, and not both.")
        if self.measurements and (self.observables or self.appended):
            raise InputError("The true flips follow from --measurements. Give no observables beside them.")
        if self.soft and not self.measurements:
            raise InputError("Only measurements can be soft. Add --measurements.")
        if self.sweep and not self.measurements:
            raise InputError(
                "Detection events have taken their sweep bits. Add --measurements, or drop --sweep."
            )

    @property
    def form(self) -> InFormat:
        if self.soft and self.events.suffix.lower() == ".u8":
            return "b8"  # for the files beside it
        if not (form := self.in_format or format_of(self.events, get_args(InFormat))):
            endings = ", ".join(f".{form}" for form in get_args(InFormat))
            raise InputError(f"--in {self.events} ends in none of {endings}. Give --in-format.")
        return form

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.events, self.sweep, self.observables) if path]

    @property
    def has_truth(self) -> bool:
        return self.observables is not None or self.appended or self.measurements

    def recording(self, model: "Circuit | str") -> "Recording":
        from qecsweep.points.recordings import of_detectors, of_measurements, shot_file, soft_file

        if self.measurements:
            sweep_bits = self._beside(self.sweep, self.sweep_format)
            file = soft_file(self.events, self.in_format) if self.soft else shot_file(self.events, self.form)
            return of_measurements(model, file, sweep_bits)
        hint = "If shots end with their observables, add --appended-observables." * (not self.appended)
        truths = self._beside(self.observables, self.observables_format)
        return of_detectors(shot_file(self.events, self.form, hint), truths, self.appended)

    def _beside(self, path: Path | None, form: InFormat | None) -> "ShotFile | None":
        from qecsweep.points.recordings import shot_file

        return shot_file(path, form or format_of(path, get_args(InFormat)) or self.form) if path else None
