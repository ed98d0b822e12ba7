import os
import pickle
import signal
from contextlib import closing, nullcontext

import numpy as np
import psutil
import pytest

from decoding.decoders import Answering, answering, engine_of, object_spec, program_of
from qecsweep_actors.local import decoder_trial
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders.external.users import DecoderFile
from qecsweep_kernels.decoders.matching.stages import Matching
from qecsweep_kernels.decoders.spec import DecoderSpec, decoder_spec
from qecsweep_kernels.errors import CircuitError, InputError
from qecsweep_kernels.estimators.scoring.counter import open_counter

READ = "M 0\nDETECTOR(1, 2) rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]\n"
NOISY = "X_ERROR(0.1) 0\n" + READ
HYPEREDGE = NOISY + "DETECTOR rec[-1]\n" * 19
TRIALS = decoder_trial.DecoderTrials()


@pytest.fixture(scope="module", autouse=True)
def _end_the_trials():
    yield
    TRIALS.close()


def check(text, decoder="pymatching", model=None, **settings):
    spec = decoder if isinstance(decoder, DecoderSpec) else decoder_spec(decoder, model=model)
    TRIALS.check(spec, program_of(text, **settings))


def from_file(source, function="make"):
    return decoder_spec(f"mine.py:{function}", code=DecoderFile(source, function))


@pytest.mark.parametrize("name", ["matching", "correlated_matching"])
def test_a_trial_of_matching_builds_no_matcher_and_still_refuses_gaps_round_a_loop(name, monkeypatch):
    monkeypatch.setattr(Matching, "compile_on_cpu", None)
    ring = "X_ERROR(0.1) 0 1 2\nM 0 1 2\nOBSERVABLE_INCLUDE(0) rec[-1]\n"
    ring += "DETECTOR rec[-1] rec[-2]\nDETECTOR rec[-2] rec[-3]\n"

    check(ring, decoder_spec(name, {"gaps": True}))
    with pytest.raises(InputError, match="closed loop"):
        check(ring + "DETECTOR rec[-3] rec[-1]", decoder_spec(name, {"gaps": True}))


@pytest.mark.parametrize(
    ("name", "hint"), [("pymatchng", "Did you mean 'pymatching'"), ("perfectionist", 'postselect = "all"')]
)
def test_an_unknown_name_gets_a_hint(name, hint):
    with pytest.raises(InputError, match=hint):
        decoder_spec(name)


def test_gaps_need_a_matching_decoder():
    with pytest.raises(InputError, match="Gaps need"):
        decoder_spec("pymatching-correlated", {"gaps": True})


def test_the_identity_holds_what_decides_counts():
    specs = [
        DecoderSpec(),
        decoder_spec("matching"),
        decoder_spec("pymatching"),
        decoder_spec("pymatching", {"gaps": True}),
        decoder_spec("pymatching", model="error(0.1) D0"),
        decoder_spec("pymatching", model="error(0.100000001) D0"),
        decoder_spec("pymatching", model=parse_circuit(NOISY)),
        from_file("a = 1"),
        from_file("a = 2"),
        from_file("a = 2", "other"),
        object_spec(Answering(1)),
        object_spec(Answering(2)),
    ]
    assert len({str(spec.identity()) for spec in specs}) == len(specs)
    assert pickle.loads(pickle.dumps(specs)) == specs


def test_labels_comments_and_line_ends_are_no_part_of_the_identity():
    plain, messy = (
        decoder_spec("matching", model=m) for m in ("error(0.1) D0", "# é\r\nERROR(1e-1)\tD0\r\n")
    )
    assert plain.identity() == messy.identity()
    assert (
        from_file("a = 1\n").identity()
        == decoder_spec("b.py", code=DecoderFile("a = 1\r\n", "make")).identity()
    )


def test_a_decoder_that_does_not_pickle_is_refused():
    with pytest.raises(InputError, match="must pickle"):
        object_spec(Answering(lambda events: events))


@pytest.mark.parametrize("gate", ["T 0", "R_Z(0.25) 0", "R_Z(0.3) 0", "CCZ 0 1 2", "U3(0.25, 0, 0) 0"])
def test_a_gate_far_from_clifford_asks_for_a_model(gate):
    with pytest.raises(CircuitError, match="Give decoder_model") as refusal:
        check(f"H 0\n{gate}\nM 0\nOBSERVABLE_INCLUDE(0) rec[-1]")
    assert refusal.value.line == 2


def test_random_outputs_ask_for_a_model():
    with pytest.raises(InputError, match=r"detector 0 is random.*decoder_model"):
        check("H 0\n" + READ)


@pytest.mark.parametrize("name", ["matching", "pymatching", "pymatching-correlated"])
def test_a_hyperedge_is_refused_for_matching(name):
    with pytest.raises(InputError, match="at most two detectors"):
        check(HYPEREDGE, name)
    with pytest.raises(InputError, match=r"at most two detectors.*D0 D1 D2"):
        check(HYPEREDGE, name, "error(0.1) D0 D1 ^ D19\nerror(0.1) D0 L0 D1 D2")


def test_other_decoders_get_the_hyperedge_whole():
    def inspect(*, dem):
        raise ValueError(f"{len(dem[0].target_groups())} part of {len(dem[0].targets_copy())} targets")

    spec = answering(None)
    spec.stage.code.decoder.compile_decoder_for_dem = inspect
    with pytest.raises(InputError, match="failed to compile: ValueError: 1 part of 21 targets"):
        check(HYPEREDGE, spec)


def test_no_model_is_built_without_a_decoder():
    engine = engine_of("T 0\n" + HYPEREDGE)
    assert open_counter(engine, DecoderSpec()).counts(100, 0) == engine.counts(100, 0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (parse_circuit(NOISY * 2), "2 detectors and 1 observables, but the circuit has 1 and 1"),
        ("error(0.1) L0", "0 detectors and 1 observables"),
        ("error(0.1) D0", "1 detectors and 0 observables"),
        ("detector D0\nlogical_observable L0", "no errors"),
        ("error(0.1) D0 L0\ndetector(2, 1) D0", r"Detector 0 is at \(2.0, 1.0\)"),
        ("X_ERROR(0.1) 0", "no detector error model"),
        ("repeat 1000000000000 {\nerror(0.1) D0 L0\n}", "line 3: The limits"),
        ("error(0.1) D0 L0\nREPEAT[tag] 1000000000000 {\n}", "line 3: The limits"),
        ("error(0.1) D0 L0\n" + "repeat 100000 {\n" * 2 + "shift_detectors(1) 0\n}\n}", "line 5: The limits"),
        (f"repeat {10**12:050}\r{{\nerror(0.1) D0 L0\n}}", "line 3: The limits"),
        ("repeat 1 {\n" * 65 + "error(0.1) D0 L0" + "\n}" * 65, "line 65: The limits"),
        (parse_circuit("H 0\nR_Z(0.3) 0\n" + NOISY), "decoder_model: line 2"),
        (parse_circuit("H 0\n" + NOISY), "decoder_model: line 4: No error model follows"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        check(NOISY, model=model)


def test_a_reference_other_than_the_models_is_refused():
    check("X 0\n" + NOISY)
    check(NOISY, reference="raw")
    with pytest.raises(InputError, match="reference of detector 0"):
        check("X 0\n" + NOISY, reference="raw")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (from_file("def make(:"), "failed to load: SyntaxError"),
        (from_file("import not_installed"), "No module named 'not_installed'"),
        (from_file(""), "no attribute 'make'"),
        (from_file("make = lambda: 5"), "must be one sinter.Decoder, but is 5"),
        (answering(lambda events: 1 / 0), "failed to decode: ZeroDivisionError"),
        (answering(lambda events: np.zeros((1, 1), bool)), "returned bool"),
        (answering(lambda events: np.zeros((1, 3), np.uint8)), r"shape \(1, 3\)"),
    ],
)
def test_a_broken_decoder_is_reported_before_sampling(spec, message):
    with pytest.raises(InputError, match=message):
        check(NOISY, spec)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("raise SystemExit(0)", r"called exit\(0\)"),
        ("import os\nos._exit(0)", r"called exit\(0\)"),
        ("import os\nos.write(2, b'no memory')\nos.abort()", r"signal 6 \(Abort.*no memory"),
    ],
)
def test_a_decoder_that_ends_its_process_fails_alone(source, message):
    with pytest.raises(InputError, match=message):
        check(NOISY, from_file(source))


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_a_decoder_that_loops_in_native_code_is_ended(tmp_path, monkeypatch, is_interrupted):
    check(NOISY, answering(lambda events: events & 0))  # the process starts, and serves the next trial too
    monkeypatch.setattr(decoder_trial, "TRIAL_SECONDS", 60 if is_interrupted else 1)
    spec = from_file(
        f"import itertools, os, pathlib\npathlib.Path({str(tmp_path)!r}, str(os.getpid())).touch()\n"
        + f"os.kill({os.getpid()}, {signal.SIGINT.value})\n" * is_interrupted
        + "sum(itertools.repeat(0))"
    )
    with pytest.raises(KeyboardInterrupt) if is_interrupted else nullcontext(), closing(TRIALS):
        check(NOISY, spec)
        check(NOISY, spec)  # which is not waited for again
    (started,) = tmp_path.iterdir()
    assert not psutil.pid_exists(int(started.name))


def test_a_shot_that_the_model_cannot_explain_is_an_unsolved_error(device):
    spec = decoder_spec("matching", model="error(0.1) D0 D1 L0")
    counts = open_counter(engine_of(NOISY + "DETECTOR", device), spec).counts(1000, 0)
    assert counts.errors == counts.custom_counts["unsolved"] > 0
