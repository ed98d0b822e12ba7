"""What a revision stands for. If a pin fails, counts have changed: raise the revision, and add its pin.

Never edit the pin of a released revision. Stored shots carry its ids, and new ones would be added to them.
"""

import hashlib
import json
import re

import numpy as np
import pytest
import stim

from decoding.registry import COMPOSED, every_decoder
from harness import in_process
from oracles.leaky import memory
from qecsweep import Sampler
from qecsweep.codes.generators import GENERATORS
from qecsweep.config.sweep import read_sweep
from qecsweep.methods.registry import METHODS
from qecsweep.store.display import print_summary
from qecsweep_kernels.circuit import size
from qecsweep_kernels.circuit.text import format_circuit
from qecsweep_kernels.decoders.spec import decoder_spec, options_in
from qecsweep_kernels.estimators.scoring.streams import stream

SURFACE = {"generator": "surface_code:rotated_memory_z", "grid": {"d": 3, "p": 0.008}}
CONFIGS = {
    "none": SURFACE | {"postselect": [0, 5]},
    "matching": SURFACE | {"decoder": "matching", "postselect": [0, 5]},
    "gaps": SURFACE | {"decoder": "pymatching", "gaps": True},
    "correlated": SURFACE | {"decoder": "pymatching-correlated"},
    "vacuous": SURFACE | {"decoder": "vacuous"},
    "si1000": SURFACE | {"decoder": "matching", "noise": {"model": "si1000"}},
    "biased": SURFACE | {"decoder": "matching", "noise": {"model": "biased"}, "derive": {"bias": "10"}},
    "unheralded loss": {"circuits": "lossy.stim", "decoder": "correlated_matching"},
    "own decoder": SURFACE | {"decoder": "own.py:make"},
    "own model": {"circuits": "c.stim", "decoder": "matching", "decoder_model": "m.dem"},
    "repetition": {"generator": "repetition_code:memory", "grid": {"d": 5, "p": 0.04}, "decoder": "matching"},
    "coherent": {
        "generator": "surface_code:coherent_memory_x",
        "grid": {"d": 3, "rounds": 1, "p": 0.01, "theta": 0.04},
        "decoder": "matching",
    },
}
FILES = {
    "own.py": "import sinter\nmake = lambda: sinter.BUILT_IN_DECODERS['pymatching']",
    "c.stim": "X_ERROR(0.1) 0 1\nM 0 1\nDETECTOR rec[-1] rec[-2]\nOBSERVABLE_INCLUDE(0) rec[-1]",
    "lossy.stim": "LEAKAGE_RULE[loss_herald](0)\n" + memory(3, 3, "LOSS(0.01)"),
    "m.dem": "error[tag](0.2) D0 L0",
}
# The id, then the discards, the errors and the sum of the gaps in 5,000 shots.
POINTS = {
    "none": ("4f8dee9545e87435af2a3f782db99fe6", 758, 539, 0),
    "matching": ("ac92256d6ada84dbd13fd3a21ea76c49", 758, 134, 0),
    "gaps": ("9a2490358e701c2d77d0fb3385b6c6d8", 0, 210, 143046),
    "correlated": ("100c070a5c441a36c74903d16f03aeec", 0, 218, 0),
    "vacuous": ("b4cb26ec2425531efb29ce20833867e0", 0, 746, 0),
    "si1000": ("e6c6dc3b050314f23f40ec26b6a4b6c1", 0, 707, 0),
    "biased": ("fdf780d89d640f347cd91d8b9e5c4991", 0, 50, 0),
    "unheralded loss": ("dfed3e3ce68ba50191a5417cffad3893", 0, 206, 0),
    "own decoder": ("d169c63b90f0465c20329911b3013f98", 0, 210, 0),
    "own model": ("8d230d604d2fb51b08adfc1571908c99", 0, 491, 0),
    "repetition": ("7bebba8537a8c8fd42e60734ff031755", 0, 331, 0),
    "coherent": ("ac6f99c5a7c22f460bbb6d7eaf48f977", 0, 264, 0),
}
DECODER_PINS = {
    ("best", 2): "36c72964a0a0",
    ("best", 3): "fb4a7bdefa3a",
    ("matching", 1): "a05e1bcb8d51",
    ("matching", 2): "a05e1bcb8d51",
    ("correlated_matching", 1): "af74426bde62",
    ("correlated_matching", 2): "5a34039095f3",
    ("desaturation", 1): "d3f407cc601f",
    ("pymatching", 1): "ddb77d385b23",
    ("relay", 2): "c35e41f6971f",
    ("relay", 3): "fa2062bd3c9d",
    ("belief_propagation", 1): "0e0adcd88233",
    ("belief_propagation", 2): "b249aba3cb22",
    ("beam", 1): "2ef4ab31ce77",
    ("beam", 2): "c5dab9eabd83",
    ("handover", 2): "9bef14f834d8",
    ("handover", 3): "dc9c449b5b8a",
    ("ensemble", 1): "466a0a7e224f",
    ("ensemble", 3): "4e6154a76196",
    ("windows", 2): "d74a40d8590d",
    ("windows", 3): "c57b2fd8c9c4",
    ("pymatching-correlated", 1): "2c8696210f80",
    ("fusion_blossom", 1): "7592bd9b082e",
    ("hypergraph_union_find", 1): "243daa77d36b",
    ("mw_parity_factor", 1): "ec20a49906af",
    ("vacuous", 1): "971292e6c473",
    ("chromobius", 1): "762fef0eb78d",
    ("bposd", 1): "1b27c16c2bd7",
    ("bplsd", 1): "b40e734681c5",
    ("tesseract", 1): "04629df434aa",
}
METHOD_PINS = {
    ("direct", 1): "db92205bcc61",
    ("stratified", 1): "4a82b75a5618",
    ("splitting", 2): "1dc35f86ade9",
}
# By revision and noise: the id, the errors in 500 shots, and the windows.
STREAM_PINS = {
    (3, "X_ERROR"): ("626fc6f6a2f6ef49e42ed16fadde7b19", 16, "to windows of 16"),
    (3, "LOSS"): ("b1bb75d37915df3b9f223d37dd3a3e6c", 71, "to windows of 20"),
}


def digest(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def point_pin(name, folder):
    for file, text in FILES.items():
        (folder / file).write_text(text)
    config = CONFIGS[name]
    (point,) = read_sweep(config | {"stop": {"max_shots": 1}})
    settings = {key: config[key] for key in ("decoder", "gaps", "postselect") if key in config}
    if "decoder_model" in config:
        settings["decoder_model"] = stim.DetectorErrorModel(FILES["m.dem"])
    counts = Sampler(format_circuit(point.task.circuit), seed=1, device="cpu", **settings).counts(5000)
    gaps = sum(int(key[1:]) * count for key, count in counts.custom_counts.items())
    return point.point_id, counts.discards, counts.errors, gaps


def uneven(generator, p, **arguments):
    """Each qubit or pair has a rate of its own, so no answer rests on a tie, which a library may move."""
    text = GENERATORS[generator](**arguments).replace("{p}", str(p))
    factors, circuit = np.random.default_rng(0), stim.Circuit()
    for line in stim.Circuit(text).flattened():
        if line.name in ("DEPOLARIZE1", "DEPOLARIZE2", "X_ERROR", "Z_ERROR"):
            for group in line.target_groups():
                circuit.append(line.name, group, round(p * factors.uniform(0.5, 1.5), 6))
        else:
            circuit.append(line)
    return str(circuit)


def circuits_for(name):
    surface = uneven("surface_code:rotated_memory_z", 0.01, d=3, rounds=3)
    colour = uneven("color_code:superdense_memory_z", 0.004, d=3, rounds=2)
    if name == "chromobius":
        return [colour]
    if name == "desaturation":  # it reads the basis from a fifth coordinate
        return [re.sub(r"DETECTOR\((.*)\)", r"DETECTOR(\1, 0, 7)", surface)]
    abilities = decoder_spec(name, COMPOSED.get(name)).abilities
    leaky = surface.replace("TICK", "LOSS(0.01) 10\nTICK", 5)
    circuits = [surface, *[colour] * (abilities.form != "edges"), *[leaky] * abilities.is_ours]
    if abilities.is_ours and abilities.form != "edges":  # hard enough for every stop rule to matter
        circuits.append(uneven("bivariate_bicycle:memory_z", 0.007, code="bb72", rounds=2))
    return circuits


def decoder_pin(name):
    spec, answers = decoder_spec(name, COMPOSED.get(name)), []
    for circuit in circuits_for(name):
        settings = {"decoder": {"name": name, **COMPOSED.get(name, {})}, "seed": 1, "device": "cpu"}
        sampler = Sampler(circuit, **settings)
        with_gaps = Sampler(circuit, gaps=True, **settings) if spec.abilities.gives_gaps else None
        shots = sampler.sample(200)
        columns = shots.predictions, shots.unsolved, shots.discarded, with_gaps and with_gaps.sample(20).gaps
        answers.append([column.tolist() for column in columns if column is not None])
    return (name, spec.revision), digest(options_in(spec.stage, with_defaults=True), answers)


def method_pin(name, folder):
    """A long repetition code beside a short one with rare faults, which each method treats in its own way."""
    long = [f"error(0.03) D{i} D{i + 1}" for i in range(5)] + ["error(0.03) D0 L0", "error(0.03) D5"]
    short = ["error(1e-3) D6 L0", "error(1e-3) D6 D7", "error(1e-3) D7"]
    (folder / "m.dem").write_text("\n".join(long + short))
    config, folder = {"circuits": str(folder / "m.dem"), "decoder": "pymatching"}, folder / "out"
    stop = {"max_shots": 600_000}
    row = in_process.run(config | {"method": name, "stop": stop, "seed": 1}, folder).iloc[0]
    return (name, METHODS[name].revision), digest(
        [f"{value:.6g}" for value in row.drop("seconds") if isinstance(value, float)]
    )


@pytest.mark.parametrize("name", CONFIGS)
def test_a_point_keeps_its_id_and_its_counts(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert point_pin(name, tmp_path) == POINTS[name]


@pytest.mark.parametrize("name", [*every_decoder(), *COMPOSED])
@pytest.mark.filterwarnings("ignore:.*ignores heralds")
def test_a_decoders_revision_pins_its_defaults_and_its_answers(name):
    key, found = decoder_pin(name)
    assert found == DECODER_PINS[key]


@pytest.mark.parametrize("name", METHODS)
def test_a_methods_revision_pins_its_estimate(name, tmp_path):
    key, found = method_pin(name, tmp_path)
    assert found == METHOD_PINS[key]


@pytest.mark.parametrize("noise", ["X_ERROR", "LOSS"])
@pytest.mark.filterwarnings("ignore:.*ignores heralds")
def test_a_streams_revision_pins_its_draws_and_its_windows(noise, tmp_path, monkeypatch):
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", 10_000)
    (tmp_path / "long.stim").write_text(text := memory(3, 100, f"{noise}(0.0003)"))
    config = {"circuits": str(tmp_path / "long.stim"), "decoder": "pymatching", "stop": {"max_shots": 1}}
    (point,) = read_sweep(config)
    counts = Sampler(text, decoder="pymatching", seed=1, device="cpu").counts(500)

    assert (point.point_id, counts.errors, *counts.custom_counts) == STREAM_PINS[stream.REVISION, noise]


def test_a_revision_is_hashed_stored_and_shown(tmp_path, monkeypatch, capsys):
    config = CONFIGS["matching"] | {"stop": {"max_shots": 100}}
    in_process.run(config, tmp_path)
    monkeypatch.setattr(type(decoder_spec("matching").stage), "revision", 7)
    with pytest.warns(UserWarning, match="matching is at revision 7"):
        in_process.run(config, tmp_path)
    monkeypatch.setattr(METHODS["direct"], "revision", 9)
    with pytest.warns(UserWarning, match="the method direct is at revision 9"):
        table = in_process.run(config, tmp_path)

    assert table[["decoder_revision", "method_revision", "shots"]].values.tolist() == [
        [7, 9, 100],
        [2, 1, 100],
        [7, 1, 100],
    ]
    print_summary(table)
    assert "7, direct 9" in capsys.readouterr().out
