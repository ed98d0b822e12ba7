"""When each post-selected parity is known: before the core runs, or after which of its measurements."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from qecsweep_kernels.sampler.compiler.signature import Signature


@dataclass
class Checks:
    """A basis of the post-selected detectors. A shot is kept if each of these sets has even parity."""

    before_core: list[frozenset[int]] = field(default_factory=list)
    by_reading: dict[int, frozenset[int]] = field(default_factory=dict)


def earliest_checks(
    postselect: Sequence[int], coins: Sequence[Signature], readings: Sequence[Signature]
) -> Checks:
    """Gaussian elimination on what flips each detector, latest cause first."""
    causes = dict.fromkeys(postselect, 0)
    for index, effect in enumerate([*coins, *readings]):
        for detector in causes.keys() & effect.outputs:
            causes[detector] |= 1 << index
    checks = Checks()
    pivots: dict[int, tuple[int, frozenset[int]]] = {}
    for detector, mask in causes.items():
        members = frozenset((detector,))
        while (latest := mask.bit_length() - 1) in pivots:
            mask ^= pivots[latest][0]
            members ^= pivots[latest][1]
        if mask:
            pivots[latest] = mask, members
        if latest < len(coins):  # with no cause left, it is -1
            checks.before_core.append(members)
        else:
            checks.by_reading[latest - len(coins)] = members
    return checks
