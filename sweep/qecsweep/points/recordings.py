"""A recording from the files that a config or a command names."""

from pathlib import Path

from qecsweep.inputs.parquet_shots import ParquetShots
from qecsweep_kernels.circuit.contents import contents_of, records_appended
from qecsweep_kernels.circuit.gates import GATES, IF, Kind
from qecsweep_kernels.circuit.leakage import has_leakage
from qecsweep_kernels.circuit.limits import MAX_DENSE_QUBITS
from qecsweep_kernels.circuit.model import Circuit, Instruction, rewritten, written
from qecsweep_kernels.circuit.size import refuse_stream
from qecsweep_kernels.decoders.models.twirl import clifford_proxy, eighth_turns
from qecsweep_kernels.errors import CircuitError, InputError
from qecsweep_kernels.shots.conversion import Conversion
from qecsweep_kernels.shots.recorded import READERS, Recording, ShotFile, SoftFile
from qecsweep_kernels.shots.soft_rows import SOFT_READERS

FORMATS = (*READERS, "parquet")
ENDINGS = ", ".join(f".{form}" for form in FORMATS)


def shot_file(path: Path, form: str | None = None, hint: str = "") -> ShotFile:
    """By default, its format is its ending."""
    if (form := form or path.suffix.lower().removeprefix(".")) not in FORMATS:
        raise InputError(f"{path} ends in none of {ENDINGS}. Name it after its format.")
    return (ParquetShots if form == "parquet" else ShotFile)(path, form, hint)


def soft_file(path: Path, form: str | None = None) -> SoftFile:
    if (form := form or path.suffix.lower().removeprefix(".")) not in SOFT_READERS:
        raise InputError(f"{path}: Soft measurements are a .npy file, or a .u8 file with a byte for each.")
    return SoftFile(path, form)


def of_detectors(events: ShotFile, truths: ShotFile | None, appends_truths: bool) -> Recording:
    if appends_truths and events.form == "parquet":  # they are a column of their own
        return Recording(events, events)
    return Recording(events, truths, appends_truths)


def of_measurements(model: Circuit | str, measurements: ShotFile, sweep_bits: ShotFile | None) -> Recording:
    conversion = conversion_of(model)
    check_sweep_bits(conversion, given=sweep_bits is not None)
    return Recording(measurements, conversion=conversion, sweep_bits=sweep_bits)


def check_sweep_bits(conversion: Conversion, given: bool) -> None:
    if given and not conversion.num_sweep_bits:
        raise InputError("The circuit has no sweep[k]. Give the circuit that was run, or no sweep bits.")
    if not given and conversion.needs_sweep_bits:
        raise InputError(
            f"The circuit's outputs depend on its {conversion.num_sweep_bits:,} sweep bits. "
            "Give each shot's beside its measurements."
        )


def conversion_of(model: Circuit | str) -> Conversion:
    way_out = "Give detection events in place of measurements."
    if isinstance(model, str):
        raise InputError("An error model does not say what its detectors measure. Give its circuit.")
    refuse_stream(model, "Converting measurements")
    if t_gate := next(filter(eighth_turns, written(model)), None):
        raise CircuitError(f"Only a Clifford circuit's measurements are converted. {way_out}", t_gate.line)
    if (qubits := len(contents_of(model).qubits)) > MAX_DENSE_QUBITS:
        raise InputError(
            f"The circuit has {qubits:,} qubits, but measurements are converted for at most "
            f"{MAX_DENSE_QUBITS:,}. {way_out}"
        )
    if block := next((item for item in written(model) if item.name == IF), None):
        raise CircuitError(
            f"Measurements are not converted where records choose the gates. {way_out}", block.line
        )
    if has_leakage(model):
        raise InputError(f"Measurements are not converted under leakage or loss. {way_out}")
    # Noise changes no output's definition, and Stim's stand-in for some of it would add records.
    proxy = clifford_proxy(rewritten(model, lambda item: [item] * (not _is_silent_noise(item))))
    if not proxy.num_measurements:
        raise InputError("The circuit measures nothing. Give the circuit that was run.")
    return Conversion.of(model, proxy)


def _is_silent_noise(instruction: Instruction) -> bool:
    return GATES[instruction.name].kind is Kind.NOISE and not records_appended(instruction)
