"""A job runner as one of Ray's actors."""

import os
import socket

import ray

from qecsweep_actors.ray.capacity import own_node
from qecsweep_actors.ray.embedded import use_real_home
from qecsweep_actors.worker.cards import use_card
from qecsweep_actors.worker.job import Prepared, Rejected
from qecsweep_actors.worker.job_runner import JobRunner, load_code
from qecsweep_kernels.build import build_id
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.hardware.shelf import Shelf


class SamplingActor(JobRunner):
    def __init__(
        self, device: Device, decoder_workers: int | None, share: float, card: str | None, shelf: Shelf | None
    ) -> None:
        """Without a `card`, it takes the one that Ray gave it."""
        use_real_home()
        super().__init__(device, share, shelf)
        self._decoder_count, self._card = decoder_workers, card
        os.environ.update(use_card(card))
        load_code()  # now, as a busy driver may be slow to call `prepare`

    def describe(self) -> dict[str, str]:
        """Plain text under fixed keys, which a driver of any other version can read."""
        context = ray.get_runtime_context()
        return {
            "version": build_id(),
            "node": context.get_node_id(),
            "host": socket.gethostname(),
            "pid": str(os.getpid()),
            "gpu": self._card or ",".join(context.get_accelerator_ids().get("GPU", [])),
        }

    def prepare(self) -> Prepared | Rejected:
        if self._device == "gpu":
            from qecsweep_actors.ray.decoder_workers import DecoderWorkers, default_decoder_workers

            count = default_decoder_workers() if self._decoder_count is None else self._decoder_count
            self._decoders = DecoderWorkers(count)
        else:
            self._share = 1 / max(own_node().cpus, 1)  # each of its cores may get an actor
        return super().prepare()
