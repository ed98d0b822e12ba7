"""Compiling the reference run: no noise, no rotations tagged [noise], and +1 from every fair measurement."""

from dataclasses import replace

from qecsweep_kernels.circuit.contents import Contents, rotates
from qecsweep_kernels.circuit.gates import COHERENT_NOISE_TAG
from qecsweep_kernels.circuit.model import Circuit, rewritten
from qecsweep_kernels.sampler.compiler.cliffords import move_cliffords_out
from qecsweep_kernels.sampler.compiler.core import Core, Measure
from qecsweep_kernels.sampler.compiler.emission import emit_core
from qecsweep_kernels.sampler.compiler.fusion import fuse_steps
from qecsweep_kernels.sampler.compiler.lowering import lower
from qecsweep_kernels.sampler.compiler.schedule import Dependencies, narrowest_order, source_order
from qecsweep_kernels.sampler.compiler.sensitivity import Watch, trace_effects
from qecsweep_kernels.sampler.compiler.signature import Columns, Signature

SOURCE_ORDER_WIDTH = 24  # fixed, not read off the machine, so that the reference is the same everywhere


def compile_noiseless(circuit: Circuit, contents: Contents) -> Core:
    """Its measurement columns hold eigenvalues. Its coins are already settled, and are not to be drawn."""
    columns = Columns.of(contents)
    quiet = rewritten(circuit, lambda i: [] if rotates(i) and i.tag == COHERENT_NOISE_TAG else [i])
    lowered = lower(quiet, contents.qubits)
    paulis = move_cliffords_out(lowered, len(contents.qubits))
    effects = trace_effects(lowered.operations, paulis, contents, Watch.EIGENVALUES)

    def settled(signature: Signature, coins: dict[int, Signature]) -> Signature:
        if max(signature.outputs, default=-1) >= columns.first_measurement:
            for position, coin in coins.items():
                if columns.first_measurement + position in signature.outputs:
                    signature ^= coin
        return signature

    effects.constant = settled(effects.constant, effects.coins)
    effects.negations = [settled(negation, effects.coins) for negation in effects.negations]
    dependencies = Dependencies(paulis, effects.negations)
    core = emit_core(paulis, effects, source_order(dependencies), columns)
    if core.width > SOURCE_ORDER_WIDTH:
        scheduled = emit_core(paulis, effects, narrowest_order(dependencies), columns)
        core = min(core, scheduled, key=lambda candidate: candidate.width)
    late_coins = {position: coin for position, coin in core.coins.items() if position not in effects.coins}
    steps = (
        replace(s, effect=settled(s.effect, late_coins)) if isinstance(s, Measure) else s for s in core.steps
    )
    return replace(core, steps=fuse_steps(steps), constant=settled(core.constant, late_coins))
