"""Our decoders behind sinter's interface."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sinter
import stim
from numpy.typing import NDArray

from qecsweep.decoder import Decoder
from qecsweep_kernels.decoders.registry import DECODERS, decoder_class


def sinter_decoders(device: str = "auto") -> dict[str, sinter.Decoder]:
    """Each of our own decoders as `qecsweep-<name>`, for sinter's `custom_decoders`."""
    return {f"qecsweep-{name}": _Ours(name, device) for name in DECODERS if decoder_class(name).can.is_ours}


@dataclass(frozen=True)
class _Ours(sinter.Decoder):  # type: ignore[misc]
    name: str
    device: str

    def compile_decoder_for_dem(self, *, dem: stim.DetectorErrorModel) -> "_Compiled":
        is_trivial = not (dem.num_detectors and dem.num_observables and dem.num_errors)
        return _Compiled(
            None if is_trivial else Decoder(dem, self.name, device=self.device), dem.num_observables
        )


@dataclass(frozen=True)
class _Compiled(sinter.CompiledDecoder):  # type: ignore[misc]
    decoder: Decoder | None
    num_observables: int

    def decode_shots_bit_packed(self, *, bit_packed_detection_event_data: NDArray[np.uint8]) -> Any:
        events = bit_packed_detection_event_data
        if self.decoder is None:
            return np.zeros((len(events), -(-self.num_observables // 8)), np.uint8)
        found = self.decoder.decode(events, bit_packed=True)
        if not found.discarded.any():
            return found.predictions
        return np.column_stack([found.predictions, found.discarded.view(np.uint8)])
