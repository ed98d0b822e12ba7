import io
import lzma

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import stim

from qecsweep import InputError
from qecsweep.codes.bicycle import CODES
from qecsweep.codes.generators import GENERATORS
from qecsweep.config.sweep import load_sweep
from qecsweep_kernels.circuit.text import format_circuit

pytestmark = pytest.mark.filterwarnings("ignore:No schedule was found")  # the Steane code has none

HAMMING = np.array([[1, 1, 0, 1, 1, 0, 0], [1, 0, 1, 1, 0, 1, 0], [0, 1, 1, 1, 0, 0, 1]])
ALIST = "7 3\n3 4\n2 2 2 3 1 1 1\n4 4 4\n"
ALIST += "1 2 0\n1 3 0\n2 3 0\n1 2 3\n1 0 0\n2 0 0\n3 0 0\n1 2 4 5\n1 3 4 6\n2 3 4 7\n"


@pytest.fixture(autouse=True)
def brief_scheduling(monkeypatch):
    """Any schedule that it finds must be valid. How good one is has tests of its own."""
    monkeypatch.setattr("qecsweep.codes.schedules._MOST_MOVES", 2**14)
    monkeypatch.setattr("qecsweep.codes.schedules._PATIENCE", 1)
    monkeypatch.setattr("qecsweep.codes.schedules.descents_for", lambda qubits: 1)


def generated(generator, noise=None, **grid):
    config = {"generator": generator, "grid": {"p": 0.001, **grid}, "noise": noise, "stop": {"max_shots": 1}}
    return stim.Circuit(format_circuit(load_sweep(config)[0].task.circuit))


def from_files(hx, hz, basis="z"):
    return generated(f"css:memory_{basis}", hx=str(hx), hz=str(hz), rounds=2)


def distance(circuit):
    return len(
        circuit.search_for_undetectable_logical_errors(
            dont_explore_detection_event_sets_with_size_above=4,
            dont_explore_edges_with_degree_above=4,
            dont_explore_edges_increasing_symptom_degree=False,
            canonicalize_circuit_errors=True,
        )
    )


def assert_is_a_memory(circuit):
    """Stim refuses a model with a random detector. No layer may use a qubit twice."""
    assert circuit.detector_error_model().num_errors
    for layer in str(circuit.without_noise()).split("TICK"):
        lines = [line.split() for line in layer.splitlines()]
        qubits = [
            q for words in lines if words[:1] in (["CX"], ["CZ"], ["H"], ["R"], ["RX"]) for q in words[1:]
        ]
        assert len(qubits) == len(set(qubits))


@pytest.mark.parametrize(
    ("name", "logicals"),
    [
        ("bb72", 12),
        ("[[90, 8, 10]]", 8),
        ("bb108", 8),
        ("Gross", 12),
        ("two-gross", 12),
        ("bb360", 12),
        ("bb756", 16),
    ],
)
def test_the_published_bicycle_codes_have_their_logical_qubits(name, logicals):
    assert GENERATORS["bivariate_bicycle:memory_z"](code=name, rounds=1).count("OBSERVABLE") == logicals


@pytest.mark.parametrize("basis", "xz")
def test_a_bicycle_codes_round_has_eight_layers_and_certain_detectors(basis):
    circuit = generated(f"bivariate_bicycle:memory_{basis}", code="bb72", rounds=2)
    assert_is_a_memory(circuit)
    assert (circuit.num_qubits, circuit.num_detectors, circuit.num_ticks) == (144, 144, 2 + 2 * 8)
    by_hand = dict(zip("lmab", CODES["bb72"][2:], strict=True))
    assert generated(f"bivariate_bicycle:memory_{basis}", rounds=2, **by_hand) == circuit


def test_the_generated_bicycle_code_has_the_errors_of_the_published_circuit(circuits_dir):
    if not (path := circuits_dir / "codes/bb72_p003.stim.xz").exists():
        pytest.skip("no bb72_p003")

    def degrees(circuit):
        errors = [line for line in circuit.detector_error_model(flatten_loops=True) if line.type == "error"]
        return sorted(sum(target.is_relative_detector_id() for target in e.targets_copy()) for e in errors)

    published = stim.Circuit(lzma.decompress(path.read_bytes()).decode())
    assert degrees(generated("bivariate_bicycle:memory_z", code="bb72")) == degrees(published)


def test_polynomials_of_two_terms_give_the_toric_code():
    circuit = generated(
        "bivariate_bicycle:memory_z", {"model": "si1000"}, l=3, m=3, a="1+x", b="1+y**-1", rounds=2
    )
    assert_is_a_memory(circuit)
    assert circuit.num_observables == 2


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"code": "bb14"}, "code: .*Did you mean 'bb144'"),
        ({"code": "bb72", "l": 6}, "either a code"),
        ({"l": 3, "m": 3, "a": "x + z", "b": "y", "rounds": 1}, "a: 'z' in"),
        ({"l": 3, "m": 3, "a": "x", "b": "1 + y^3", "rounds": 1}, r"b: y\^3 cancels"),
        ({"l": 3, "m": 3, "a": "x", "b": "y", "rounds": 1}, "no logical qubit"),
        ({"l": 100, "m": 100, "a": "x", "b": "y", "rounds": 1}, "m: 100 is not"),
    ],
)
def test_a_bad_bicycle_code_is_refused(grid, message):
    with pytest.raises(InputError, match=message):
        generated("bivariate_bicycle:memory_z", **grid)


@pytest.mark.parametrize("seed", range(6))
def test_any_css_code_gets_a_valid_schedule_no_deeper_than_a_basis_at_a_time(tmp_path, seed):
    checks = np.random.default_rng(seed).random((3, 5)) < 0.6
    hx = np.hstack([np.kron(checks, np.eye(5)), np.kron(np.eye(3), checks.T)])
    hz = np.hstack([np.kron(np.eye(5), checks), np.kron(checks.T, np.eye(3))])
    np.savez(tmp_path / "code.npz", Hx=hx, Hz=hz)

    circuit = from_files(tmp_path / "code.npz", tmp_path / "code.npz", "xz"[seed % 2])

    assert_is_a_memory(circuit)
    depth = sum(max(matrix.sum(axis=axis).max() for axis in (0, 1)) for matrix in (hx, hz))
    assert circuit.num_ticks <= 2 + 2 * (depth + 1)
    gates = sum(len(line.targets_copy()) // 2 for line in circuit.flattened() if line.name == "CX")
    assert gates == 2 * (hx.sum() + hz.sum())
    assert circuit.num_observables >= 4


def test_every_format_of_a_matrix_gives_the_same_circuit(tmp_path):
    np.savez(tmp_path / "dense.npz", HAMMING)
    scipy.sparse.save_npz(tmp_path / "sparse.npz", scipy.sparse.csc_array(HAMMING))
    scipy.io.mmwrite(market := io.BytesIO(), scipy.sparse.coo_array(HAMMING))
    (tmp_path / "windows.mtx").write_bytes(b"\xef\xbb\xbf" + market.getvalue().replace(b"\n", b"\r\n"))
    (tmp_path / "padded.alist").write_text(ALIST)
    (tmp_path / "bare.ALIST").write_text(ALIST.replace(" 0", ""))
    np.save(tmp_path / "array.npy", HAMMING.astype(bool))
    np.savetxt(tmp_path / "numpy.txt", HAMMING, header="Hamming")
    np.savetxt(tmp_path / "named.csv", HAMMING, "%d", ",", header="q0,q1,q2,q3,q4,q5,q6", comments="")
    np.savetxt(tmp_path / "packed.dat", HAMMING, "%d", "")
    (tmp_path / "german.csv").write_text("\r\n".join(";".join(f"{bit},0" for bit in row) for row in HAMMING))
    (tmp_path / "printed.txt").write_text(np.array2string(HAMMING, max_line_width=10))
    (tmp_path / "list.json").write_text(str(HAMMING.tolist()))

    first, *others = (from_files(path, path) for path in tmp_path.iterdir())

    assert (first.num_qubits, first.num_observables) == (13, 1)
    assert others == [first] * 11


def hypergraph_product(checks):
    (rows, columns), kron, eye = checks.shape, scipy.sparse.kron, scipy.sparse.eye_array
    hx = scipy.sparse.hstack([kron(checks, eye(columns), "csr"), kron(eye(rows), checks.T, "csr")])
    hz = scipy.sparse.hstack([kron(eye(columns), checks, "csr"), kron(checks.T, eye(rows), "csr")])
    return hx, hz


def ring(length):
    return scipy.sparse.csr_array(np.eye(length) + np.roll(np.eye(length), 1, axis=1))


@pytest.mark.parametrize("transposed", ["", "x", "xz"])
@pytest.mark.parametrize(
    "code", [(HAMMING, HAMMING), hypergraph_product(ring(3)), (np.vstack([HAMMING] * 3), HAMMING)]
)
def test_an_alist_may_start_with_its_rows_or_its_columns(tmp_path, code, transposed):
    save_alist = pytest.importorskip("ldpc.alist").save_alist
    for kind, checks in zip("xz", code, strict=True):
        matrix = scipy.sparse.coo_array(checks).toarray()
        np.save(tmp_path / f"{kind}.npy", matrix)
        save_alist(tmp_path / f"{kind}.alist", matrix.T if kind in transposed else matrix)

    expected = from_files(tmp_path / "x.npy", tmp_path / "z.npy")
    assert from_files(tmp_path / "x.alist", tmp_path / "z.alist") == expected


def test_an_alist_that_is_a_code_both_ways_is_refused(tmp_path):
    pytest.importorskip("ldpc.alist").save_alist(path := tmp_path / "h.alist", np.ones((4, 6)))
    with pytest.raises(InputError, match="its rows or with its columns"):
        from_files(path, path)


@pytest.mark.parametrize(
    ("length", "rounds", "message"),
    [(71, 1, "10,082 qubits and 10,082 checks"), (20, 10**4, "8 layers in a round")],
)
def test_a_code_past_the_limits_is_refused_before_it_is_built(tmp_path, monkeypatch, length, rounds, message):
    monkeypatch.setattr("qecsweep.codes.css.MAX_UNROLLED_SIZE", 10**4)
    for kind, matrix in zip("xz", hypergraph_product(ring(length)), strict=True):
        scipy.sparse.save_npz(tmp_path / f"{kind}.npz", matrix)
    with pytest.raises(InputError, match=message):
        GENERATORS["css:memory_z"](tmp_path, "x.npz", "z.npz", rounds)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("h.npz", HAMMING * 2, "hx: .* has 2 in row 0, column 0"),
        ("h.npz", HAMMING[:, :6], "hx has 6 columns and hz has 7"),
        ("h.npz", HAMMING[:, ::-1], "Row 0 of hx and row . of hz"),
        ("h.npz", HAMMING[0], "shape"),
        ("h.npz", "text", "hx: Cannot read"),
        ("h.mtx", "1 2 3", "hx: Cannot read"),
        ("h.alist", "", "must start with"),
        ("h.alist", ALIST[:-3], "lengths"),
        ("h.alist", ALIST.replace("4 7", "4 6"), "disagree"),
        ("h.npy", "text", "hx: Cannot read"),
        ("h.csv", "1,,1\n,1,1", "line 1: .* 0 or a 1 for every qubit"),
        ("h.csv", ",0,1,2\n0,1,1,0", "line 1: "),
        ("h.txt", "1 O 1\n1 1 0", "line 1: .*'O'"),
        ("h.txt", "1 0 1\n\n1 1", "line 3 has 2 entries, and the first row 3"),
        ("h.txt", "0 3 5\n1 2 4", "has 3.0 in row 0, column 1"),
        ("h.csv", "#REF!,1,0\n1,1,0", "line 1: .*'#REF!'"),
        ("h.txt", "# empty", "no row of 0 and 1"),
    ],
)
def test_a_bad_matrix_is_refused(tmp_path, name, content, message):
    np.savez(tmp_path / "good.npz", HAMMING)
    (tmp_path / name).write_text(content) if isinstance(content, str) else np.savez(tmp_path / name, content)
    with pytest.raises(InputError, match=message):
        from_files(tmp_path / name, tmp_path / "good.npz")


@pytest.mark.parametrize("basis", "xz")
@pytest.mark.parametrize("d", [3, 5])
def test_the_colour_code_has_its_full_distance(basis, d):
    circuit = generated(f"color_code:superdense_memory_{basis}", d=d, rounds=2)
    assert_is_a_memory(circuit)
    assert distance(circuit) == d


@pytest.mark.parametrize("basis", "xz")
@pytest.mark.parametrize(("d", "rounds"), [(2, 2), (3, 1), (4, 3), (5, 2), (7, 4)])
def test_the_surface_code_in_cz_gates_has_its_full_distance(basis, d, rounds):
    circuit = generated(f"surface_code:cz_memory_{basis}", d=d, rounds=rounds)
    assert_is_a_memory(circuit)
    assert len(circuit.shortest_graphlike_error()) == d
    assert circuit.count_determined_measurements() == circuit.num_detectors + 1
    assert (circuit.num_qubits, circuit.num_ticks) == (2 * d * d - 1, 10 * rounds)


@pytest.mark.parametrize("d", [7, 9, 11])
def test_the_surface_code_in_cz_gates_has_the_errors_of_the_published_circuit(circuits_dir, d):
    def errors(circuit):
        """Each probability, by the places and times of the detectors that flip."""
        places, found = circuit.get_detector_coordinates(), {}
        for error in circuit.flattened().detector_error_model():
            if error.type == "error":
                flipped = error.targets_copy()
                key = frozenset(
                    tuple(places[t.val][:3]) if t.is_relative_detector_id() else t for t in flipped
                )
                found[key] = error.args_copy()[0]
        return found

    path = circuits_dir / f"codes/surface{d}_si002.stim.xz"
    published = errors(stim.Circuit(lzma.decompress(path.read_bytes()).decode()))
    ours = errors(generated("surface_code:cz_memory_z", {"model": "si1000"}, d=d, p=0.002))
    assert ours == pytest.approx(published, rel=1e-9)


def test_chromobius_decodes_the_colour_code():
    chromobius = pytest.importorskip("chromobius")
    circuit = generated("color_code:superdense_memory_z", {"model": "si1000"}, d=7, rounds=3)
    events, flips = circuit.compile_detector_sampler(seed=1).sample(
        2000, separate_observables=True, bit_packed=True
    )
    decoder = chromobius.compile_decoder_for_dem(circuit.detector_error_model())
    assert (decoder.predict_obs_flips_from_dets_bit_packed(events) != flips).sum() < flips.sum() / 20
