import pytest

from harness import in_process
from qecsweep import InputError, compare
from qecsweep.config.sweep import read_sweep


def test_decoders_are_no_ensemble_as_they_share_their_shots(tmp_path):
    decoder = {"name": "windows", "stage": "matching", "window": "{w}", "commit": 1}
    config = {"generator": "repetition_code:memory", "decoder": decoder, "stop": {"max_shots": 100}}
    in_process.run(config | {"grid": {"d": [3, 5], "p": 0.1, "w": [2, 3]}}, tmp_path)

    with pytest.raises(InputError, match="w changes the decoder"):
        compare(tmp_path, by="d", over="w")


def test_an_address_in_place_of_a_config_is_refused_without_its_keys():
    with pytest.raises(InputError, match="takes a local file") as caught:
        read_sweep("s3://name:secret@bucket/study.toml")

    assert "secret" not in str(caught.value)
