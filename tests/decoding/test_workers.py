import os
import time
from contextlib import closing

import numpy as np
import pytest

from matching.problems import edge_model, memory_model, sample_rows
from qecsweep_actors.ray.decoder_workers import DecoderWorkers, default_decoder_workers
from qecsweep_actors.ray.embedded import PrivateRay
from qecsweep_kernels.decoders.matching.stages import PyMatching
from qecsweep_kernels.decoders.stages.interface import Decoded, DecodingTask
from qecsweep_kernels.decoders.stages.on_cpu import Portable
from qecsweep_kernels.errors import InputError

pytestmark = pytest.mark.ray

ROWS = np.arange(400, dtype=np.uint64)[:, None]


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with closing(PrivateRay(cpus=2, gpus=1)) as private:
        private.join()
        yield


def signing_decoder(in_worker=lambda rows: None):
    """It predicts the row, with its process's id as the gap. Being local, it travels by value."""
    owner = os.getpid()

    class Signing:
        def decode(self, rows):
            time.sleep(1e-4 * len(rows))
            if os.getpid() != owner:
                in_worker(rows)
            if rows[-1] == 999:
                raise InputError("cannot decode 999")
            return Decoded(rows, np.full(len(rows), os.getpid()))

    return Signing()


def decode_until_shared(pool, decoder, workers):
    """Every answer on the way must be right. Returns the workers' process ids."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        decoded = pool.decode(decoder, ROWS)
        assert (decoded.predictions == ROWS).all()
        if len(others := set(decoded.gaps.tolist()) - {os.getpid()}) >= workers:
            return others
    pytest.fail("the workers never took part")


def test_one_core_per_gpu_is_left_to_drive_it():
    assert default_decoder_workers() == 1


def test_workers_share_the_rows_and_survive_failures():
    pool, decoder = DecoderWorkers(3), signing_decoder()  # the third finds no room
    assert pool.decode(decoder, ROWS).gaps[0] == os.getpid()
    first = decode_until_shared(pool, decoder, 2)

    model = memory_model(7, 0.01)
    pymatching, rows = (
        Portable(PyMatching(), DecodingTask(edge_model(model), (0,), True)),
        sample_rows(model, 2000),
    )
    assert (pool.decode(pymatching, rows).gaps == pymatching.decode(rows).gaps).all()

    with pytest.raises(InputError, match=r"^cannot decode 999$"):
        pool.decode(decoder, ROWS + 600)

    victim = min(first)
    fatal = signing_decoder(lambda rows: os.getpid() == victim and os._exit(1))
    assert (pool.decode(fatal, ROWS).predictions == ROWS).all()
    assert decode_until_shared(pool, decoder, 2) & first == first - {victim}
