"""The error model of a circuit with leakage or loss."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np
import stim

from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.relaxation import with_state_noise_twirled
from qecsweep_kernels.decoders.models.blinks import Blinks
from qecsweep_kernels.decoders.models.exposure import PROBE_TAG, Exposure, Share
from qecsweep_kernels.decoders.models.twirl import clifford_proxy
from qecsweep_kernels.sampler.compiler.sharing import collector_paused

_PROBE = re.compile(rf"^error\[{PROBE_TAG}(\d+)\]\(.*?\) (.*)$", re.MULTILINE)
_MOST_LEVELS = 12  # of a herald's chances. Each repeats the edges of those above it


@collector_paused()
def leaky_model(
    circuit: Circuit,
    derive: Callable[[stim.Circuit], stim.DetectorErrorModel],
    is_split: bool,
    ties_to_heralds: bool,
    horizon: int | None,
) -> stim.DetectorErrorModel:
    """With `ties_to_heralds`, an edge's share of a herald's errors is its chance given that herald.

    Without, faults are as likely as they are on average, and each herald fires alone. `is_split` says
    that `derive` splits errors into edges. `horizon` is that of `Exposure`.
    """
    circuit = with_state_noise_twirled(circuit)
    exposure = Exposure(circuit, horizon)
    text = str(derive(clifford_proxy(tuple(exposure.instructions), keeps_tags=True)).flattened())
    symptoms = {int(probe): targets for probe, targets in _PROBE.findall(text)}
    lines = [_PROBE.sub("", text)]
    blinks = Blinks(symptoms, text, is_split)
    for herald in (None, *exposure.herald_chances):
        flipped = None
        if herald and (fires := min(exposure.herald_chances[herald], 1)):
            flipped = f"D{herald[1]}" if herald[0] == "detector" else symptoms.get(herald[1])
        # Given a herald the qubit is surely out, and then lasting flips serve a decoder better than blinks.
        is_tied = ties_to_heralds and flipped is not None
        chances = _chances(exposure.shares[herald], symptoms, None if is_tied else blinks)
        if flipped:
            edges = [part for part in chances if is_tied and part.startswith("D")]
            given = {edge: min(0.5, chances.pop(edge) / fires) for edge in edges}
            for share, parts in _nested(given):
                lines.append(f"error({fires * share!r}) {' ^ '.join([flipped, *parts])}")
        lines += [f"error({min(chance, 0.5)!r}) {part}" for part, chance in chances.items()]
    return stim.DetectorErrorModel("\n".join(lines))


def _chances(shares: Sequence[Share], symptoms: Mapping[int, str], blinks: Blinks | None) -> dict[str, float]:
    chances: defaultdict[str, float] = defaultdict(float)
    by_cause: dict[tuple[str, Hashable], tuple[float, float]] = {}
    for probe, chance, most, cause, earlier in shares:
        if blinks and earlier is not None and (blink := blinks.between(earlier, probe)) is not None:
            if blink:
                chances[blink] += chance
            continue
        for part in symptoms[probe].split(" ^ ") if probe in symptoms else ():
            total, cap = by_cause.get((part, cause), (0, 0))
            by_cause[part, cause] = total + chance, max(cap, most, chance)
    for (part, _), (total, cap) in by_cause.items():
        chances[part] += min(total, cap)
    return chances


def _nested(chances: Mapping[str, float]) -> Iterator[tuple[float, list[str]]]:
    """Sets of edges with shares that sum to 1, and over the sets that have an edge to about its chance."""
    edges = sorted(chances, key=chances.__getitem__, reverse=True)
    values = np.array([chances[edge] for edge in edges])
    logs = np.log(values[:1] / values)
    levels = np.floor(logs * (_MOST_LEVELS - 1e-6) / max(logs.max(initial=0), 0.1))
    above = 1.0
    for start in np.flatnonzero(np.diff(levels, prepend=-1)).tolist():
        level = float(values[levels == levels[start]].mean())
        yield above - level, edges[:start]
        above = level
    yield above, edges
