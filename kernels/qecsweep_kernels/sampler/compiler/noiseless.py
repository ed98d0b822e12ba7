"""Compiling the reference run: no noise, no rotations tagged [noise], and +1 from every fair measurement."""

from dataclasses import replace

from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.scaling import without_coherent_noise
from qecsweep_kernels.sampler.compiler.certain import paulis_and_effects
from qecsweep_kernels.sampler.compiler.core import Core, Measure
from qecsweep_kernels.sampler.compiler.emission import emit_core
from qecsweep_kernels.sampler.compiler.fusion import fuse_steps
from qecsweep_kernels.sampler.compiler.lowering import lower
from qecsweep_kernels.sampler.compiler.schedule import Dependencies, narrowest_order, source_order
from qecsweep_kernels.sampler.compiler.sensitivity import Watch
from qecsweep_kernels.sampler.compiler.signature import OutputColumns, Signature

SOURCE_ORDER_WIDTH = 24  # fixed, not read off the machine, so that the reference is the same everywhere


def compile_noiseless(circuit: Circuit, contents: Contents) -> Core:
    """Its measurement columns hold eigenvalues. Its coins are already settled, and are not to be drawn."""
    columns = OutputColumns.of(contents)
    lowered = lower(without_coherent_noise(circuit), contents.qubits)
    paulis, effects = paulis_and_effects(lowered, contents, Watch.EIGENVALUES)

    def settled(signature: Signature, coins: dict[int, Signature]) -> Signature:
        """With each coin that it would turn to -1 flipped back."""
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
