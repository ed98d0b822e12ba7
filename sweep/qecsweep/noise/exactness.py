"""Which of a calibration's noise is sampled exactly, and which is twirled.

Invariant: the choice follows from the circuit and the table, never from the machine, as a point's id has it.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import Flag, auto

from qecsweep.noise.calibration_columns import P01, P10, T1, T2, ZZ
from qecsweep.noise.calibration_table import CalibrationTable
from qecsweep.noise.places import IDLE
from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.leakage import has_leakage
from qecsweep_kernels.circuit.model import Circuit, unrolled, written
from qecsweep_kernels.circuit.relaxation import check_no_pauli_observable, depends_on_state
from qecsweep_kernels.errors import CircuitError

# A state vector is chosen unasked only where it is sure to be quick.
MOST_CORE_QUBITS = 10
MOST_CORE_SITES = 1000


class Twirled(Flag):
    NOTHING = 0
    CROSSTALK = auto()
    LONG_T2 = auto()  # the relaxation of qubits whose T2 is above their T1
    SHORT_T2 = auto()
    READOUT = auto()
    ALL = CROSSTALK | LONG_T2 | SHORT_T2 | READOUT


_STEPS = (Twirled.NOTHING, Twirled.CROSSTALK, Twirled.CROSSTALK | Twirled.LONG_T2)


@dataclass(frozen=True)
class Fallbacks:
    table: CalibrationTable
    must_twirl: bool

    def chosen(
        self, noisy: Callable[[Twirled], Circuit], variants: Callable[[Circuit], Iterable[Circuit]]
    ) -> tuple[Twirled, Circuit]:
        """The least twirling with which the circuit runs, and the variants that are compared with it."""
        present = self._present()
        for twirled in () if self.must_twirl else dict.fromkeys(step & present for step in _STEPS):
            with suppress(CircuitError):  # a fault that twirling does not mend is raised again below
                if twirled != present and _runs(circuit := noisy(twirled)):
                    if Twirled.LONG_T2 in present & ~twirled and not all(map(_runs, variants(circuit))):
                        continue  # a long T2 borrows from the noise beside it, which a variant weakens
                    # A small code that misses the qubits with a long T2 is still fitted with the larger ones.
                    more = twirled | present & Twirled.LONG_T2
                    return (more if more != twirled and noisy(more) == circuit else twirled), circuit
        return Twirled.ALL, noisy(Twirled.ALL)

    def described(self, variant: str, twirled: Twirled) -> str:
        """For the column `noise_model`, of which tables and plots show what stands before the colon."""
        present, relaxation = self._present(), Twirled.LONG_T2 | Twirled.SHORT_T2
        terms = []
        for name, part in (
            ("relaxation", relaxation),
            ("readout", Twirled.READOUT),
            ("ZZ", Twirled.CROSSTALK),
        ):
            if own := present & part:
                how = "twirled" if own in twirled else "twirled where T2 > T1" if own & twirled else "exact"
                terms.append(f"; {name} {how}")
        if not terms:
            return variant
        word = "twirled" if present in twirled else "partly twirled" if present & twirled else "exact"
        return variant.replace(":", f" ({word}):", 1) + "".join(terms)

    def _present(self) -> Twirled:
        table, found = self.table, Twirled.NOTHING
        for quantity, _, site in table.entries:
            if quantity in (T1, T2):
                t1, t2 = (table.find(each, (IDLE,), site) for each in (T1, T2))
                if t1 and t2:
                    found |= Twirled.LONG_T2 if t2.value > t1.value else Twirled.SHORT_T2
            elif quantity in (P01, P10, ZZ):
                found |= Twirled.CROSSTALK if quantity == ZZ else Twirled.READOUT
        return found


def _runs(circuit: Circuit) -> bool:
    from qecsweep_kernels.sampler.frames.engines import frame_obstacle

    beyond_paulis = [each for each in written(circuit) if depends_on_state(each) or each.name == "CROSSTALK"]
    if not beyond_paulis:
        return True
    check_no_pauli_observable(circuit)
    if all(map(depends_on_state, beyond_paulis)) and not frame_obstacle(circuit):
        return True
    if len(contents_of(circuit).qubits) > MOST_CORE_QUBITS or has_leakage(circuit):
        return False
    names = {each.name for each in beyond_paulis}
    return sum(len(each.targets) for each in unrolled(circuit) if each.name in names) <= MOST_CORE_SITES
