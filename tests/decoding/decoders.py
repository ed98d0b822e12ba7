"""Decoders as a user would write them, and ways to run one."""

import numpy as np
import sinter
import stim

from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.external.users import DecoderObject
from qecsweep_kernels.decoders.spec import decoder_spec
from qecsweep_kernels.sampler.engine import open_engine
from qecsweep_kernels.sampler.program import compile_task


def program_of(circuit, **settings):
    return compile_task(Task(parse_circuit(str(circuit)), **settings))


def engine_of(circuit, device="cpu", **settings):
    return open_engine(program_of(circuit, **settings), 7, device)


def sinter_style_mistakes(circuit, decoder, shots, **settings):
    """Decodes every kept shot, with no cache. Returns a row of wrong observables for each."""
    records = engine_of(circuit, **settings).records(shots, 0)
    model = stim.Circuit(str(circuit)).detector_error_model(
        decompose_errors=True, ignore_decomposition_failures=True
    )
    events = np.ascontiguousarray(records.detectors[~records.discarded]).view(np.uint8)
    predictions = decoder.compile_decoder_for_dem(dem=model).decode_shots_bit_packed(
        bit_packed_detection_event_data=np.ascontiguousarray(events[:, : -(-model.num_detectors // 8)])
    )
    actual = np.ascontiguousarray(records.observables[~records.discarded]).view(np.uint8)
    wrong = predictions ^ actual[:, : predictions.shape[1]]
    return np.unpackbits(wrong, axis=1, count=model.num_observables, bitorder="little")


class Answering(sinter.Decoder, sinter.CompiledDecoder):
    def __init__(self, answer):
        self.answer = answer

    def compile_decoder_for_dem(self, *, dem):
        return self

    def decode_shots_bit_packed(self, *, bit_packed_detection_event_data):
        return self.answer(bit_packed_detection_event_data)


class Broken(sinter.Decoder):
    def compile_decoder_for_dem(self, *, dem):
        raise ValueError("no colours")


def answering(answer):
    """The spec of a decoder that returns `answer(events)`."""
    return decoder_spec("mine", code=DecoderObject("", Answering(answer)))


def object_spec(decoder):
    return decoder_spec(type(decoder).__name__, code=DecoderObject.of(decoder))
