import threading
import time
import uuid
from contextlib import nullcontext

import pandas as pd
import pytest
from pyarrow.fs import FileSystem

from harness.cluster import wait_until
from harness.results import entry, fill, steps
from qecsweep.store import lock, outbox
from qecsweep.store.failures import StoreError
from qecsweep.store.folder import BucketFolder, open_folder
from qecsweep.store.merging import merge_folders
from qecsweep.store.summary import load_summary
from qecsweep.store.writer import open_writer
from qecsweep_kernels.errors import InputError

server = pytest.importorskip("moto.server")


@pytest.fixture(scope="module")
def endpoint():
    s3 = server.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    s3.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield "{}:{}".format(*s3.get_host_and_port())
    s3.stop()


@pytest.fixture
def address(endpoint, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 3.0)
    bucket = uuid.uuid4().hex
    options = f"region=us-east-1&scheme=http&endpoint_override={endpoint}&allow_bucket_creation=true"
    address = f"s3://key:secret@{bucket}/sweep?{options}"
    FileSystem.from_uri(address)[0].create_dir(bucket)
    return address


def test_a_bucket_is_written_resumed_compacted_and_merged(address, tmp_path):
    fill(address, steps(0, 100, 50))
    merge_folders([fill(tmp_path / "local", steps(0, 200, 50))], address)
    with open_writer(fill(address, steps(200, 320, 10))) as writer:
        writer.compact()
    merge_folders([address], tmp_path / "copy")

    filesystem, root = FileSystem.from_uri(address)
    assert len(open_folder(address).files("shards")) == 1
    assert pd.read_parquet(f"{root}/shards", filesystem=filesystem).shots.sum() == 320
    assert pd.read_parquet(f"{root}/summary.parquet", filesystem=filesystem).errors[0] == 32
    assert load_summary(tmp_path / "copy").shots[0] == 320


def test_a_second_writer_is_refused_without_showing_credentials(address):
    with open_writer(address), pytest.raises(StoreError, match="in use") as refusal:
        fill(address, [])

    assert "secret" not in str(refusal.value)


def test_the_lease_of_a_killed_writer_expires(address):
    open_folder(address).write(".leases/killed", b"held")

    assert load_summary(fill(address, [entry(0, 10)])).shots[0] == 10


@pytest.mark.parametrize("before", ["exists", "write"])
def test_a_writer_suspended_until_its_lease_is_taken_stores_nothing_more(address, monkeypatch, before):
    with open_writer(address) as writer:
        step, resumed = getattr(type(writer.folder), before), threading.Event()

        def suspended(folder, name, *rest):
            if name.startswith(".leases") and not resumed.is_set():
                time.sleep(lock.LEASE_SECONDS)
                folder.delete(name)
                resumed.set()
            return step(folder, name, *rest)

        monkeypatch.setattr(type(writer.folder), before, suspended)
        resumed.wait(60)
        writer.ledger.add(entry(0, 10))
        with pytest.raises(StoreError, match="in use"):
            writer.flush()

    assert load_summary(address).empty


@pytest.fixture
def outage(address, monkeypatch):
    """While it is set, the server stores shards and then fails the call, and fails all others outright."""
    down, ask, put = threading.Event(), BucketFolder._ask, BucketFolder._put

    def fail(*_):
        raise OSError("curlCode: 7")

    def put_and_fail(folder, name, data):
        put(folder, name, data)
        if name.startswith("shards") and down.after_a_shard:
            down.after_a_shard = False
            down.set()
            fail()

    down.after_a_shard = False
    monkeypatch.setattr(
        BucketFolder, "_ask", lambda it, call, *n: ask(it, fail if down.is_set() else call, *n)
    )
    monkeypatch.setattr(BucketFolder, "_put", put_and_fail)
    monkeypatch.setattr(outbox, "_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(
        lock, "LEASE_SECONDS", 2000.0
    )  # a late renewal counts only if it takes a 40th of this
    return down


@pytest.mark.filterwarnings("ignore:.*New shards wait in memory")
@pytest.mark.parametrize("is_taken_over", [False, True])
def test_shards_wait_out_an_outage_and_are_stored_once_unless_the_lease_is_taken(
    address, outage, is_taken_over
):
    with open_writer(address) as writer:
        (lease,), outage.after_a_shard = writer.folder.files(".leases"), True
        for start in (0, 10, 20):
            writer.ledger.add(entry(start, start + 10))
            writer.flush_soon(with_summary=True)
            wait_until(lambda: writer.outbox.has_retried)
        writer._lock._written_at -= lock.LEASE_SECONDS  # as after a long outage
        if is_taken_over:
            filesystem, root = FileSystem.from_uri(address)
            filesystem.delete_file(f"{root}/{lease}")
        outage.clear()
        with pytest.raises(StoreError, match="in use") if is_taken_over else nullcontext():
            writer.publish()

    assert load_summary(address).shots[0] == (10 if is_taken_over else 30)


def test_an_outage_that_lasts_ends_the_run(address, outage, monkeypatch):
    monkeypatch.setattr(outbox, "OUTAGE_SECONDS", 0.1)
    with open_writer(address) as writer:
        writer.ledger.add(entry(0, 10))
        outage.set()
        with (
            pytest.warns(UserWarning, match="wait in memory"),
            pytest.raises(StoreError, match="curlCode: 7"),
        ):
            writer.flush()


def test_an_unknown_scheme_is_bad_input():
    with pytest.raises(InputError, match="s3://bucket/folder"):
        open_folder("s4://bucket/folder")
