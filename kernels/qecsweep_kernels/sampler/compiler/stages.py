"""The compiler's stages in order: a circuit to its core and its noise mechanisms."""

from dataclasses import dataclass, replace

from qecsweep_kernels.circuit.contents import Contents, contents_of
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.sampler.compiler.certain import paulis_and_effects
from qecsweep_kernels.sampler.compiler.cliffords import PauliCircuit
from qecsweep_kernels.sampler.compiler.core import Core, Measure
from qecsweep_kernels.sampler.compiler.deferral import with_deferrals
from qecsweep_kernels.sampler.compiler.emission import emit_core
from qecsweep_kernels.sampler.compiler.fusion import fuse_steps, rotations_that_sum_to_cliffords
from qecsweep_kernels.sampler.compiler.lowering import Lowered, lower
from qecsweep_kernels.sampler.compiler.mechanisms import Mechanisms, collect_mechanisms, signs_are_fixed
from qecsweep_kernels.sampler.compiler.schedule import (
    Dependencies,
    check_opening,
    measurements_last,
    narrowest_order,
)
from qecsweep_kernels.sampler.compiler.sensitivity import Effects, Watch
from qecsweep_kernels.sampler.compiler.signature import OutputColumns

_CLIFFORD_ROUNDS = 4
_FEW_BRANCHES = 8  # measurements: the cache soon holds all of such a tree, at the narrower width
_CHEAP_WIDTH = 20  # one simulation this wide costs less than exploring a narrower core branch by branch


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class CompiledCircuit:
    """All that the compiler finds. It holds no probability and no setting of a task."""

    contents: Contents
    core: Core
    mechanisms: Mechanisms
    num_measurement_columns: int = 0
    # All shots run the same rotations and then only measure, so one run gives every branch.
    is_terminal: bool = False


def compile_circuit(circuit: Circuit, measurements: bool) -> CompiledCircuit:
    contents = contents_of(circuit)
    columns, watch = OutputColumns.of(contents), Watch.RECORDS if measurements else Watch.NOTHING
    paulis, effects = _analyse(lower(circuit, contents.qubits), contents, watch, _CLIFFORD_ROUNDS)
    paulis = with_deferrals(paulis, effects.negations)
    dependencies = Dependencies(paulis, effects.negations)

    def emit(order: list[int], diagonalize_first: bool = False) -> Core:
        core = emit_core(paulis, effects, order, columns, diagonalize_first)
        return replace(core, steps=fuse_steps(core.steps))

    core = emit(narrowest_order(dependencies))
    is_terminal = False
    is_bushy = sum(isinstance(step, Measure) for step in core.steps) > _FEW_BRANCHES
    if is_bushy and (order := measurements_last(dependencies)):
        terminal = emit(order, diagonalize_first=True)
        affordable = terminal.width <= max(_CHEAP_WIDTH, core.width + 2)
        if affordable and signs_are_fixed(effects.noise, terminal, columns):
            core, is_terminal = terminal, True
    mechanisms = collect_mechanisms(effects.noise, core, columns)
    return CompiledCircuit(contents, core, mechanisms, contents.num_measurements * measurements, is_terminal)


def check_not_hopeless(opening: Circuit, most: int) -> None:
    """Raises CircuitError if a long circuit that opens so needs more than `most` active qubits."""
    contents = contents_of(opening)
    paulis, effects = _analyse(lower(opening, contents.qubits), contents, Watch.NOTHING, _CLIFFORD_ROUNDS)
    check_opening(Dependencies(paulis, effects.negations), most)


def _analyse(lowered: Lowered, contents: Contents, watch: Watch, rounds: int) -> tuple[PauliCircuit, Effects]:
    """Rotations that sum to a Clifford gate are moved out in another round, which may let more do so."""
    paulis, effects = paulis_and_effects(lowered, contents, watch)
    if not (cliffords := rotations_that_sum_to_cliffords(paulis, effects) if rounds else {}):
        return paulis, effects
    simpler = [cliffords.get(position, operation) for position, operation in enumerate(lowered.operations)]
    # Those loops that had no Pauli operation are the ones sure to be unchanged.
    return _analyse(Lowered(simpler, paulis.loops), contents, watch, rounds - 1)
