"""What a stream draws, detector by detector, and leakage, loss, relaxation and erasure in streams."""

import tracemalloc

import numpy as np
import pandas as pd
import pymatching
import pytest
from scipy.stats import fisher_exact

from harness import in_process
from matching.problems import memory_circuit
from oracles.cupy_on_host import cupy_on_host
from oracles.leaky import memory
from oracles.sampling import assert_binomial
from qecsweep import CircuitError, Decoder, InputError, Sampler
from qecsweep_kernels.circuit import size
from qecsweep_kernels.circuit.long_loop import LongLoop
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.spec import decoder_spec
from qecsweep_kernels.estimators.scoring.streams import draws, plan, stream
from qecsweep_kernels.estimators.scoring.streams.repetition import repetition_of
from qecsweep_kernels.estimators.scoring.streams.tape import Tape
from qecsweep_kernels.shots.records import on_host

LOW_LIMIT = 8000


def ruled(text, **rules):
    return "".join(f"LEAKAGE_RULE[{name}]({value})\n" for name, value in rules.items()) + text


def repetition(rounds, noise, end=""):
    """Its data qubits are read and prepared again in each round, and so come back."""
    body = (
        f"{noise}; M 0 1 2; DETECTOR rec[-1] rec[-2]; DETECTOR rec[-2] rec[-3]; OBSERVABLE_INCLUDE(0) rec[-1]"
    )
    return f"REPEAT {rounds} {{; {body}; R 0 1 2; {end}; }}".replace(";", "\n")


def drawn(text, shots, device="cpu", most_cells=2**16):
    """The detectors, in the order of the circuit written out, and the observables."""
    circuit = parse_circuit(text)
    tape = Tape(LongLoop.of(circuit))
    repeats = repetition_of(tape, decoder_spec("relay").error_model(tape.loop.sample))
    pieces = [*draws.open_draws(Task(circuit), tape, repeats, 1, device).pieces(shots, 0, most_cells)]
    cells = np.hstack([on_host(piece.cells) for piece in pieces])
    bits = np.unpackbits(cells.view(np.uint8), axis=1, bitorder="little").view(bool)
    flips = np.bitwise_xor.reduce([on_host(piece.flips) for piece in pieces])
    places = np.concatenate(tape.places(tape.loop.count))
    assert bits[:, places].sum() == bits.sum()
    return bits[:, places], flips.astype(bool)


SEEPING = ruled(
    memory(3, 90, "LEAKAGE(0.004)"), seepage=0.01, spread=0.1, leakage_herald=0.8, leaked_readout=1
)
# The X's and S's turn signs and bases from pass to pass, and the first record is read at the very end.
TURNING = """
X 3
M(0.2) 3
RX 2
MPAD 0 0
REPEAT 100 {
    X 0 1
    S 2
    X_ERROR(0.02) 0 1
    LOSS(0.02) 4
    CX 0 4 1 4
    X 4
    MR 4
    DETECTOR rec[-1] rec[-3]
    MPAD 1
    DETECTOR rec[-1] rec[-3] rec[-2] rec[-4]
}
M 0
OBSERVABLE_INCLUDE(0) rec[-1] rec[-204]
"""
FEEDBACK = """
MPAD 0 0 0
REPEAT 95 {
    X_ERROR(0.05) 0
    LEAKAGE(0.05) 1
    CX 0 1
    MR(0.03) 1
    CX rec[-3] 2
    DETECTOR rec[-1] rec[-3]
    MR 2
    DETECTOR rec[-1] rec[-2]
}
M 0
OBSERVABLE_INCLUDE(0) rec[-1]
"""
NOT_CSS = "SQRT_XX 0 1\nSQRT_XX_DAG 0 1\n"
WRITTEN_OUT = {
    "Pauli": str(memory_circuit(3, 0.01, rounds=95)),
    "Pauli feedback": FEEDBACK.replace("LEAKAGE", "X_ERROR"),
    "seepage": SEEPING,
    "lasting loss": ruled(memory(3, 110, "LOSS(0.002)"), reset_reloads=0.5, lost_readout=0),
    "relaxation": memory(3, 85, "THERMAL_RELAXATION(0.01, 0.01)"),
    "even blocks": TURNING.replace("100", "85").replace("204", "174"),
    "odd blocks": TURNING,
    "feedback": FEEDBACK,
    "injected": NOT_CSS + SEEPING.replace("[leaked_readout](1)", "[leaked_readout](0.5)"),
    "injected feedback": NOT_CSS + FEEDBACK,
    "injected loss": NOT_CSS + "LEAKAGE_RULE[lost_partner](0.25, 0.25, 0.25)" + TURNING,
}


@pytest.mark.parametrize("name", WRITTEN_OUT)
def test_a_tape_has_the_rates_and_correlations_of_the_circuit_written_out(name, device):
    shots, text = 6400, WRITTEN_OUT[name]
    whole = Sampler(text, seed=2, device="cpu").sample(shots)

    def moments(detectors, observables):
        bits = np.hstack([detectors, observables]).astype(np.float32)
        return bits.T @ bits

    ours, theirs = moments(*drawn(text, shots, device)), moments(whole.detectors, whole.observables)

    assert theirs.diagonal().mean() > 50
    assert (abs(ours - theirs) <= 6 * np.sqrt(ours + theirs)).all()


def test_the_gpus_layers_carry_their_state_as_the_cpus_do(monkeypatch):
    monkeypatch.setattr(draws, "_LEAST_GPU_GROUPS", 1)
    expected = drawn(TURNING, 128)
    with cupy_on_host():
        found = drawn(TURNING, 128, "gpu", most_cells=1)

    assert all(map(np.array_equal, found, expected))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["Pauli", "seepage", "odd blocks", "injected"])
def test_a_gpu_draws_the_cpus_tape(name):
    expected, found = (drawn(WRITTEN_OUT[name], 64 * 70, device) for device in ("cpu", "gpu"))

    assert all(map(np.array_equal, found, expected))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "text",
    [
        ruled(memory(3, 200, "LEAKAGE(0.002)"), seepage=0.2, leakage_herald=0.8),
        str(memory_circuit(5, 0.004, rounds=200)),
    ],
    ids=["leaky", "Pauli"],
)
def test_a_gpu_counts_a_stream_as_the_cpu_does(text, monkeypatch):
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", 15_000)
    cpu, gpu = (
        Sampler(text, decoder="correlated_matching", seed=1, device=d).counts(300) for d in ("cpu", "gpu")
    )

    assert cpu == gpu
    assert cpu.errors


def test_a_stream_errs_in_the_very_shots_in_which_the_whole_graph_does(monkeypatch):
    circuit = memory_circuit(3, 0.003, rounds=130)
    detectors, observables = drawn(str(circuit), 1000)
    peer = pymatching.Matching.from_detector_error_model(circuit.detector_error_model(decompose_errors=True))
    wrong = (peer.decode_batch(detectors) != observables)[:, 0]
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", LOW_LIMIT)
    sampler = Sampler(circuit, decoder="matching", seed=1, device="cpu")

    ours = np.array([sampler.counts(1).errors for _ in range(200)])

    assert wrong[:200].sum() > 20
    assert (ours != wrong[:200]).sum() <= 3  # by ties, and by the rare chain that is longer than the overlap


def streamed(text, shots, device, monkeypatch, decoder="matching", limit=LOW_LIMIT):
    with monkeypatch.context() as patch:
        patch.setattr(size, "MAX_UNROLLED_SIZE", limit)
        counts = Sampler(text, decoder=decoder, seed=1, device=device).counts(shots)
    assert any("windows" in key for key in counts.custom_counts)
    assert not counts.custom_counts.get("unsolved")
    return counts.errors


@pytest.mark.parametrize(("herald", "chance"), [(1, 0.1**3 / 2), (0, 3 * 0.05**2 - 2 * 0.05**3)])
def test_lost_qubits_fail_a_round_as_the_formula_says(herald, chance, monkeypatch, device):
    rounds = 500 if herald else 70
    text = ruled(repetition(rounds, "LOSS(0.1) 0 1 2", "I" + " 0" * 120), loss_herald=herald)

    assert_binomial(streamed(text, 4000, device, monkeypatch), 4000, (1 - (1 - 2 * chance) ** rounds) / 2)


def with_swapped_data(rounds, channel):
    """Before each round the data moves to fresh qubits and back, and those that it leaves are read."""
    lines = []
    for source, target in (("0 2 4", "5 6 7"), ("5 6 7", "0 2 4")):
        pairs = [*zip(source.split(), target.split(), strict=True)]
        there, back = (" ".join(" ".join(pair[::step]) for pair in pairs) for step in (1, -1))
        lines += [f"CX {there}", f"CX {back}", f"MR {source}"]
    checks = f"CX 0 1 2 3; {channel} 0 1 2 3; CX 2 1 4 3; {channel} 1 2 3 4; X_ERROR(0.003) 0 1 2 3 4; MR 1 3"
    body = "; ".join([*lines, checks, "DETECTOR rec[-1] rec[-9]; DETECTOR rec[-2] rec[-10]"])
    end = "M 0 2 4; DETECTOR rec[-1] rec[-2] rec[-4]; DETECTOR rec[-2] rec[-3] rec[-5]"
    return f"MPAD 0 0; REPEAT {rounds} {{; {body}; }}; {end}; OBSERVABLE_INCLUDE(0) rec[-1]".replace(
        ";", "\n"
    )


@pytest.mark.parametrize(
    ("text", "decoder", "shots"),
    [
        (with_swapped_data(130, "LOSS(0.008)"), "matching", 6000),
        (with_swapped_data(130, "LOSS(0.008)"), "relay", 4000),
        (ruled(memory(3, 70, "LEAKAGE(0.001)"), seepage=0.05, leakage_herald=1), "correlated_matching", 3000),
        (ruled(memory(3, 70, "LOSS(0.0001)"), loss_herald=0), "matching", 3000),
        (NOT_CSS + ruled(with_swapped_data(130, "LEAKAGE(0.005)"), leakage_herald=1), "matching", 4000),
    ],
    ids=["loss", "relay", "seepage", "never reloaded", "injected"],
)
def test_a_leaky_stream_errs_as_the_circuit_written_out_does(text, decoder, shots, monkeypatch, device):
    whole = Sampler(text, decoder=decoder, seed=2, device=device).counts(shots).errors

    ours = streamed(text, shots, device, monkeypatch, decoder)

    assert 50 < whole < 0.3 * shots
    assert fisher_exact([[ours, shots - ours], [whole, shots - whole]]).pvalue > 1e-3


@pytest.mark.parametrize(
    "text",
    [
        ruled(with_swapped_data(900, "LOSS(0.0007)"), reset_reloads=0.05),
        ruled(memory(3, 200, "LEAKAGE(0.0002)", p=0.0001), seepage=0.01, leakage_herald=1),
    ],
    ids=["heralded in each pass", "heralded at the end"],
)
def test_absences_of_many_passes_are_decoded_as_on_the_whole_graph(text, monkeypatch):
    detectors, observables = drawn(text, 1920)
    whole = (Decoder(text, "matching", device="cpu").decode(detectors).predictions != observables).sum()

    ours = streamed(text, 1920, "cpu", monkeypatch, limit=36_000)

    assert whole > 80
    assert 0.85 < ours / whole < 1.08  # of the same shots


@pytest.mark.parametrize(
    ("text", "chance"),
    [
        (memory(3, 10**7, "LOSS(1e-9)"), "0"),
        (ruled(with_swapped_data(10**7, "LOSS(1e-6)"), reset_reloads=0.001), "0.001"),
    ],
    ids=["never", "slowly"],
)
def test_a_heralded_absence_that_no_window_holds_is_refused_with_its_line(text, chance):
    with pytest.raises(CircuitError, match=rf"qubit \d+ .* chance of {chance} .* heralds off") as refusal:
        Sampler(text, decoder="matching")
    assert "LOSS(" in text.splitlines()[refusal.value.line - 1]


def test_a_copy_that_is_too_long_for_an_absence_is_refused(monkeypatch):
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", LOW_LIMIT)
    with pytest.raises(InputError, match=r"needs \d+ passes .* back sooner"):
        Sampler(ruled(with_swapped_data(900, "LOSS(0.001)"), reset_reloads=0.02), decoder="matching")


def test_no_batch_and_no_guess_changes_a_leaky_count(monkeypatch, device):
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", LOW_LIMIT)
    text = with_swapped_data(200, "LOSS(0.02)")
    sampler = Sampler(text, decoder="matching", seed=1, device=device)
    together = [sampler.counts(shots, 50).errors for shots in (150, 80, 14, 5)]

    monkeypatch.setitem(stream._BITS_AT_ONCE, device, 1)
    monkeypatch.setattr(plan, "_SEAM_REACH", 1)
    sampler = Sampler(text, decoder="matching", seed=1, device=device)
    apart = [sampler.counts(shots, first).errors for first, shots in ((50, 5), (55, 9), (64, 66), (130, 70))]

    assert np.cumsum(apart).tolist() == together[::-1]


@pytest.mark.parametrize(("noise", "rounds"), [("LOSS", 4000), ("X_ERROR", 250_000)])
def test_memory_does_not_grow_with_the_rounds(noise, rounds, monkeypatch):
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", LOW_LIMIT)
    monkeypatch.setitem(stream._BITS_AT_ONCE, "cpu", 2**19)
    peaks = []
    for passes in (4000, rounds, 8 * rounds):  # the first loads the kernels
        sampler = Sampler(
            repetition(passes, f"{noise}(0.001) 0 1 2"), decoder="matching", seed=1, device="cpu"
        )
        tracemalloc.start()
        sampler.counts(1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    assert peaks[2] - peaks[1] < 500_000  # the tape grows by 1.75 MB


def test_the_noise_layer_erasure_errs_in_a_stream_as_it_does_written_out(tmp_path, monkeypatch):
    noise = [{"model": "uniform"}, {"model": "erasure", "erasure_fraction": 0.9}]
    config = {"generator": "surface_code:rotated_memory_z", "decoder": "matching", "noise": noise, "seed": 1}
    config |= {"grid": {"d": 3, "p": 0.002, "rounds": 80}, "stop": {"max_shots": 4000}}
    (whole,) = in_process.run(config, tmp_path / "whole").itertuples()
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", 15_000)

    (ours,) = in_process.run(config, tmp_path / "stream").itertuples()

    assert "windows" in str(ours.custom_counts)
    assert whole.errors > 100
    assert fisher_exact([[row.errors, 4000 - row.errors] for row in (ours, whole)]).pvalue > 1e-3


def test_slow_shards_of_a_leaky_stream_are_whole_groups_that_each_run_once(tmp_path, monkeypatch):
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", LOW_LIMIT)
    (tmp_path / "leaky.stim").write_text(
        text := repetition(4000, "X_ERROR(0.005) 0 1 2; LEAKAGE(0.001) 0 1 2")
    )
    config = {"circuits": str(tmp_path / "leaky.stim"), "decoder": "matching", "seed": 1}
    expected = Sampler(text, decoder="matching", seed=1, device="cpu").counts(300)
    runs, verdicts = [], stream.Stream._verdicts
    monkeypatch.setattr(stream.Stream, "_verdicts", lambda *given: runs.append(given[1]) or verdicts(*given))
    monkeypatch.setattr("qecsweep.scheduling.scheduler.SHORT_SECONDS", 0)

    summary = in_process.run(
        config | {"stop": {"max_shots": 300}}, tmp_path / "out", workers=3, shard_seconds=5
    )

    assert sorted(pd.read_parquet(tmp_path / "out/shards").shots) == [44, 64, 64, 64, 64]
    assert runs == [64] * 6  # the first only builds the kernels
    assert summary.errors[0] == expected.errors > 0


def test_relaxation_that_frames_cannot_run_is_refused_with_its_line():
    text = repetition(10**8, "THERMAL_RELAXATION(0.01, 0.01) 0; SQRT_XX 0 1; SQRT_XX_DAG 0 1")
    with pytest.raises(InputError, match=r"line 3.*SQRT_XX.*THERMAL_RELAXATION"):
        Sampler(text, decoder="matching")


def test_leakage_that_spreads_for_longer_than_a_copy_is_refused(monkeypatch):
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", LOW_LIMIT)
    chain = " ".join(f"{qubit} {qubit + 1}" for qubit in range(70, 9, -1))
    text = ruled(repetition(1000, f"X_ERROR(0.01) 0 1 2; LEAKAGE(0.01) 10; CZ {chain}"), spread=0.1)
    with pytest.raises(InputError, match="still changes"):
        Sampler(text, decoder="matching")
