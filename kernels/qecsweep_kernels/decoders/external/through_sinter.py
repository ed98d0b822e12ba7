"""Decoders with sinter's interface. sinter takes a second to import, so only a run that needs it does."""

import tempfile
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import stim
from numpy.typing import NDArray

from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.stages.interface import Abilities, CompiledStage, Decoded, DecodingTask
from qecsweep_kernels.decoders.stages.on_cpu import CpuStage, failure_as_bad_input, imported
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.bits import Words, from_words, pack, to_words


class SinterStage(CpuStage):
    def sinter_decoder(self) -> Any:
        raise NotImplementedError

    def dem(self, model: ErrorModel) -> stim.DetectorErrorModel:
        """Libraries differ in what they make of repeated errors, so all get them merged."""
        return model.merged_errors.dem(model.dem.get_detector_coordinates())

    def compile_on_cpu(self, task: DecodingTask) -> CompiledStage:
        dem = self.dem(task.model)
        with failure_as_bad_input("load"):
            decoder = self.sinter_decoder()
        try:
            compiled = decoder.compile_decoder_for_dem(dem=dem.copy())
        except NotImplementedError:
            compiled = _ThroughFiles(decoder, dem)
        adapter = self.adapted(compiled, dem)
        adapter.watched = self.watched(task.model)
        return adapter

    def adapted(self, compiled: Any, dem: stim.DetectorErrorModel) -> CompiledStage:
        return _Adapter(compiled, dem.num_detectors, dem.num_observables)

    def watched(self, model: ErrorModel) -> Words | None:
        return pack(model.merged_errors.is_flipped)


class _SintersOwn(SinterStage):
    name: ClassVar[str]

    def sinter_decoder(self) -> Any:
        import sinter

        return sinter.BUILT_IN_DECODERS[self.name]


class PyMatchingCorrelated(_SintersOwn):
    name = "pymatching-correlated"
    can = Abilities("edges", uses_leakage_heralds=False)

    def dem(self, model: ErrorModel) -> stim.DetectorErrorModel:
        return model.dem  # its correlations are in the parts


class FusionBlossom(_SintersOwn):
    name = "fusion_blossom"
    can = Abilities("edges", uses_heralds=False)


class HypergraphUnionFind(_SintersOwn):
    name = "hypergraph_union_find"
    can = Abilities("whole")


class ParityFactor(_SintersOwn):
    name = "mw_parity_factor"
    can = Abilities("whole")


class Vacuous(_SintersOwn):
    name = "vacuous"
    can = Abilities("whole", takes_likely_errors=True)


class Chromobius(SinterStage):
    """For colour codes whose detectors give their basis and colour as a fourth coordinate."""

    can = Abilities("whole", uses_heralds=False, may_crash=True)

    def sinter_decoder(self) -> Any:
        return imported("chromobius").sinter_decoders()["chromobius"]


class _Adapter(CompiledStage):
    def __init__(self, compiled: Any, num_detectors: int, num_observables: int) -> None:
        self._compiled, self._num_detectors = compiled, num_detectors
        self._width = -(-num_observables // 8)

    def decode(self, syndromes: Words) -> Decoded:
        events, width = from_words(syndromes, self._num_detectors, True, np), self._width
        answer = np.asarray(self._compiled.decode_shots_bit_packed(bit_packed_detection_event_data=events))
        if answer.dtype != np.uint8 or answer.shape not in ((len(events), width), (len(events), width + 1)):
            raise InputError(
                f"The decoder returned {answer.dtype} of shape {answer.shape}, but must "
                f"return bit-packed uint8 of shape {(len(events), width)}, or one byte wider to discard."
            )
        return Decoded(to_words(answer[:, :width], True, np), discarded=answer[:, width:].any(axis=1))


class _ThroughFiles:
    """For decoders that offer only sinter's `decode_via_files`."""

    def __init__(self, decoder: Any, model: stim.DetectorErrorModel) -> None:
        self._decoder = decoder
        self._model = model

    def decode_shots_bit_packed(
        self, *, bit_packed_detection_event_data: NDArray[np.uint8]
    ) -> NDArray[np.uint8]:
        shots = len(bit_packed_detection_event_data)
        with tempfile.TemporaryDirectory(prefix="qecsweep-") as name:
            model, events, predictions, scratch = (
                Path(name) / part for part in ("model.dem", "events.b8", "predictions.b8", "scratch")
            )
            scratch.mkdir()
            self._model.to_file(model)
            bit_packed_detection_event_data.tofile(events)
            self._decoder.decode_via_files(
                num_shots=shots,
                num_dets=self._model.num_detectors,
                num_obs=self._model.num_observables,
                dem_path=model,
                dets_b8_in_path=events,
                obs_predictions_b8_out_path=predictions,
                tmp_dir=scratch,
            )
            return np.fromfile(predictions, np.uint8).reshape(shots, -1)
