"""Whether a model fits the circuit whose shots it is to decode."""

import math
from dataclasses import replace

import numpy as np

from qecsweep_kernels.circuit.contents import (
    detector_coordinates,
    exp_val_frames,
    output_line,
    output_name,
    rotates,
)
from qecsweep_kernels.circuit.limits import MAX_DENSE_QUBITS
from qecsweep_kernels.circuit.model import written
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.models.refusals import RandomOutputError
from qecsweep_kernels.decoders.models.twirl import clifford_proxy, eighth_turns
from qecsweep_kernels.errors import CircuitError, InputError, located
from qecsweep_kernels.sampler.program import Program

_HERALDS_HINT = (
    " The circuit's last {} are heralds of readouts. Give a circuit with the same leakage and loss as the "
    "model, or turn the heralds off under [leakage]."
)


def check_own_model(model: ErrorModel, program: Program) -> None:
    """A model tells how errors change the noiseless outputs, so those must be the reference."""
    circuit = program.pauli_circuit
    if program.task.reference == "noiseless" and not any(map(rotates, written(circuit))):
        return
    quiet = replace(program, task=replace(program.task, reference="noiseless"))
    if t_gate := next(filter(eighth_turns, written(circuit)), None):
        # The stand-in's own signs do not matter, as the model has only their flips.
        _check_s_for_t(model, quiet, t_gate.line)
    # A circuit too wide for Stim's tableau is a Clifford circuit, and so its own stand-in.
    if t_gate or len(program.contents.qubits) > MAX_DENSE_QUBITS:
        noiseless = np.asarray(quiet.reference, bool)
    else:
        noiseless = np.concatenate(clifford_proxy(circuit).reference_detector_and_observable_signs())
    detectors = model.num_detectors
    frames = [detectors + k for k in program.random_observables if k in exp_val_frames(circuit)]
    for index in np.setdiff1d(np.flatnonzero(noiseless != np.asarray(program.reference, bool)), frames):
        output = f"D{index}" if index < detectors else f"L{index - detectors}"
        raise CircuitError(
            f"The reference of {output_name(output)} is not the value {int(noiseless[index])} that the "
            "decoder's model has without noise, so every shot would seem to flip it. Use reference = "
            '"noiseless", or give a decoder_model for the outputs as they are.',
            output_line(circuit, output),
        )


def _check_s_for_t(model: ErrorModel, program: Program, line: int) -> None:
    """Whatever is decoded or scored must be certain without noise, both with T and with S."""
    opening = "S cannot stand in for this T gate and the others in the decoder's model"
    random = [f"D{index}" for index in program.random_detectors if index not in program.postselect]
    random += [f"L{index}" for index in program.random_observables if index in program.scored]
    for output in random:
        other_way = ', or score an EXP_VAL with score = "exp_val"' * (output[0] == "L")
        raise CircuitError(
            f"{opening}, as {output_name(output)} is random with T (line "
            f"{output_line(program.pauli_circuit, output)}). Give decoder_model{other_way}.",
            line,
        )
    try:
        _ = model.unmended
    except RandomOutputError as error:
        raise CircuitError(f"{opening}. With S, {error}", line) from error


def check_users_model(model: ErrorModel, program: Program) -> None:
    with located("decoder_model"):
        _ = model.for_matching.unmerged
    dem = model.unmended.dem
    contents = program.contents
    virtual_nodes = max(dem.num_detectors - contents.num_detectors, 0) * isinstance(model.source, str)
    corrects = dem.num_observables - contents.num_observables
    if dem.num_detectors != contents.num_detectors + virtual_nodes or corrects not in (
        0,
        contents.num_exp_vals,
    ):
        raise InputError(
            f"decoder_model has {dem.num_detectors} detectors and {dem.num_observables} observables, but "
            f"the circuit has {contents.num_detectors} and {contents.num_observables}. Give the model of "
            "this circuit; a .dem can declare unused ones with 'detector' and 'logical_observable' lines."
            + (_HERALDS_HINT.format(contents.num_heralds) if contents.num_heralds else "")
        )
    if model.is_noiseless and program.faults_per_shot > 0:
        raise InputError("decoder_model has no errors, but the circuit is noisy. Give the model noise too.")
    _check_coordinates(dem.get_detector_coordinates(), program)


def _check_coordinates(theirs: dict[int, list[float]], program: Program) -> None:
    """Only those that both give are compared: a model may omit them, or add a decoder's annotations."""
    for index, ours in enumerate(detector_coordinates(program.task.circuit)):
        if not all(
            math.isclose(a, b, rel_tol=1e-5, abs_tol=1e-9) for a, b in zip(ours, theirs[index], strict=False)
        ):
            raise InputError(
                f"Detector {index} is at {tuple(theirs[index])} in decoder_model, but at {ours} in the "
                "circuit. Give a model with the circuit's detectors in the circuit's order."
            )
