"""One value for all gaps from a cap up, of which some stages find more than they must."""

from dataclasses import replace

from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded, Wrapper
from qecsweep_kernels.shots.records import DeviceArray


class CappingGaps(Wrapper):
    def __init__(self, inner: CompiledStage, cap: int) -> None:
        super().__init__(inner)
        self._cap = cap

    def decode(self, syndromes: DeviceArray) -> Decoded:
        decoded = self.inner.decode(syndromes)
        assert decoded.gaps is not None
        return replace(decoded, gaps=decoded.gaps.clip(0, self._cap))
