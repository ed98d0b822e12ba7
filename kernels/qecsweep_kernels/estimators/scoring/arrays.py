"""A batch as the arrays that a user gets, with a row per attempt. They stay on their device."""

from typing import Any

from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.decoders.stages.interface import Decoded
from qecsweep_kernels.estimators.scoring.scorer import Scored
from qecsweep_kernels.shots.bits import from_words
from qecsweep_kernels.shots.records import DeviceArray, Records

BATCH_BYTES = {"cpu": 2**23, "gpu": 2**28}


def batch_rows(bits: int, bit_packed: bool, device: str) -> int:
    """For rows of so many bits."""
    return max(1, BATCH_BYTES[device] // (16 + bits // (8 if bit_packed else 1)))


def record_columns(records: Records, contents: Contents, bit_packed: bool, xp: Any) -> dict[str, DeviceArray]:
    counts = {"detectors": contents.num_detectors, "observables": contents.num_observables}
    if records.measurements.shape[1] or not contents.num_measurements:
        counts["measurements"] = contents.num_measurements
    columns = {name: from_words(getattr(records, name), n, bit_packed, xp) for name, n in counts.items()}
    if records.doubts is not None and "measurements" in counts:
        ones = from_words(records.measurements, contents.num_measurements, False, xp)
        columns["soft_measurements"] = xp.where(ones, 1 - records.doubts, records.doubts)
    return columns | {"discarded": records.discarded, "exp_vals": records.exp_vals}


def decoded_columns(decoded: Decoded, observables: int, bit_packed: bool, xp: Any) -> dict[str, DeviceArray]:
    columns = {name: xp.zeros(len(decoded.predictions), bool) for name in ("discarded", "unsolved")}
    columns |= {
        name: xp.ascontiguousarray(column)
        for name, column in decoded.columns.items()
        if name in (*columns, "gaps")
    }
    return columns | {"predictions": from_words(decoded.predictions, observables, bit_packed, xp)}


def scored_columns(scored: Scored, observables: int, bit_packed: bool, xp: Any) -> dict[str, DeviceArray]:
    exp_vals = xp.zeros(scored.records.exp_vals.shape)
    exp_vals[slice(None) if scored.kept_rows is None else scored.kept_rows] = scored.exp_vals
    corrected = {"corrected_exp_vals": exp_vals} if exp_vals.shape[1] else {}
    if scored.kept_rows is None:
        return decoded_columns(scored.decoded, observables, bit_packed, xp) | corrected
    decoded = scored.decoded.spread(scored.kept_rows, scored.counts.shots, xp)
    discarded = xp.ones(scored.counts.shots, bool)
    discarded[scored.kept_rows] = False
    return decoded_columns(decoded, observables, bit_packed, xp) | corrected | {"discarded": discarded}
