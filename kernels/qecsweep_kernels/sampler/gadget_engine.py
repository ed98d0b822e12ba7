"""The compiled sampler, on a circuit in which gadgets stand for what it lacks."""

from dataclasses import dataclass, field, replace

from qecsweep_kernels.circuit.blocks import first_block
from qecsweep_kernels.circuit.contents import Contents, contents_of
from qecsweep_kernels.circuit.model import Circuit, rewritten, unrolled
from qecsweep_kernels.circuit.relaxation import depends_on_state, first_state_noise, twirl_of
from qecsweep_kernels.circuit.size import check_unrolled
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.sampler.compiler.sharing import compile_shared
from qecsweep_kernels.sampler.engine import PauliEngine
from qecsweep_kernels.sampler.frames.engines import frame_obstacle
from qecsweep_kernels.sampler.gadgets.blocks import BlockGadgets
from qecsweep_kernels.sampler.gadgets.refusal import check_opening_fits, naming_the_twirl
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.sampler.runner import check_fits


@dataclass(frozen=True, eq=False)
class GadgetProgram(Program):
    stand_in: Circuit = field(repr=False)

    @property
    def contents(self) -> Contents:
        """Without the spare qubits."""
        return replace(self.compiled.contents, qubits=contents_of(self.task.circuit).qubits)

    @property
    def pauli_circuit(self) -> Circuit:
        return self.stand_in

    @property
    def faults_per_shot(self) -> float:
        twirls = map(twirl_of, filter(depends_on_state, unrolled(self.task.circuit)))
        return super().faults_per_shot + sum(sum(each.args) * len(each.targets) for each in twirls)


class GadgetEngine(PauliEngine):
    name = "state vector"
    uncounted_noise = "IF blocks, relaxation and biased readouts"

    @staticmethod
    def program_for(task: Task, measurements: bool) -> Program | None:
        if not (first_state_noise(circuit := task.circuit) or first_block(circuit)):
            return None
        with naming_the_twirl(circuit, frame_obstacle(circuit)):
            check_unrolled(stand_in := rewritten(circuit, BlockGadgets(contents_of(circuit).qubits).of))
            check_opening_fits(stand_in)
            program = GadgetProgram(task, compile_shared(stand_in, measurements), stand_in)
            check_fits(program.compiled.core, program.state_bytes, None)
        return program
