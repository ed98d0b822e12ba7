import os
import time

import numpy as np
import pytest

from matching.problems import memory_model, sample_rows
from qecsweep_actors.decoder_workers import DecoderWorkers, default_decoder_workers
from qecsweep_actors.embedded import embedded_ray
from qecsweep_kernels.decoding.pymatching_decoder import PyMatchingDecoder
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.matching.decoder import matching_problem

pytestmark = pytest.mark.ray

ROWS = np.arange(400, dtype=np.uint64)[:, None]


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with embedded_ray(cpus=2, gpus=1):
        yield


def signing_decoder(in_worker=lambda rows: None):
    """Its verdict is the row and the id of the process that saw it. Being local, it travels by value."""
    owner = os.getpid()

    class Signing:
        def decode(self, rows):
            time.sleep(1e-4 * len(rows))
            if os.getpid() != owner:
                in_worker(rows)
            if rows[-1] == 999:
                raise InputError("cannot decode 999")
            return np.column_stack([rows, np.full(len(rows), os.getpid(), np.uint64)])

    return Signing()


def decode_until_shared(pool, decoder, workers):
    """Every answer on the way must be right. Returns the workers' process ids."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        verdicts = pool.decode(decoder, ROWS)
        assert (verdicts[:, :1] == ROWS).all()
        if len(others := set(verdicts[:, 1].tolist()) - {os.getpid()}) >= workers:
            return others
    pytest.fail("the workers never took part")


def test_one_core_per_gpu_is_left_to_drive_it():
    assert default_decoder_workers() == 1


def test_workers_share_the_rows_and_survive_failures():
    pool, decoder = DecoderWorkers(3), signing_decoder()  # the third finds no room
    assert pool.decode(decoder, ROWS)[0, 1] == os.getpid()
    first = decode_until_shared(pool, decoder, 2)

    model = memory_model(7, 0.01)
    pymatching, rows = PyMatchingDecoder(matching_problem(model, (0,))), sample_rows(model, 2000)
    assert (pool.decode(pymatching, rows) == pymatching.decode(rows)).all()

    with pytest.raises(InputError, match=r"^cannot decode 999$"):
        pool.decode(decoder, ROWS + 600)

    victim = min(first)
    fatal = signing_decoder(lambda rows: os.getpid() == victim and os._exit(1))
    assert (pool.decode(fatal, ROWS)[:, :1] == ROWS).all()
    assert decode_until_shared(pool, decoder, 2) & first == first - {victim}
