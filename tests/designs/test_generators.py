from pathlib import Path

import numpy as np
import pytest
import stim

from circuits.test_codes import HAMMING, assert_is_a_memory, distance, generated
from harness import in_process
from qecsweep import InputError, fit, load
from qecsweep.codes.css import CssCode, code_of, memory, one_basis_at_a_time, scheduled_memory
from qecsweep.config.sweep import load_sweep
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.estimators.distance.circuits import lightest_of


def rotated_checks(d):
    """The squares of a chessboard, with halves of them along its sides."""
    checks = {"x": [], "z": []}
    for x, y in np.ndindex(d + 1, d + 1):
        kind, row = "xz"[(x + y) % 2], np.zeros((d + 2, d + 2), int)
        row[x : x + 2, y : y + 2] = 1
        if 0 < (x if kind == "x" else y) < d:
            checks[kind].append(row[1:-1, 1:-1].ravel())
    return checks


def facts(generator, **grid):
    return load_sweep({"generator": generator, "grid": {"p": 0.001, **grid}, "stop": {"max_shots": 1}})[
        0
    ].code


def test_a_schedule_is_chosen_that_keeps_the_distance_in_four_layers(tmp_path):
    checks = rotated_checks(5)
    np.savez(file := str(tmp_path / "code.npz"), hx=checks["x"], hz=checks["z"])
    code = code_of(25, *([np.flatnonzero(row).tolist() for row in checks[kind]] for kind in "xz"))
    plain = (memory(b, 25, code.checks, 2, one_basis_at_a_time(*code.checks.values())) for b in "xz")
    assert (
        min(len(stim.Circuit(text.replace("{p}", "0.01")).shortest_graphlike_error()) for text in plain) == 3
    )

    for basis in "xz":
        assert_is_a_memory(circuit := generated(f"css:memory_{basis}", hx=file, hz=file, rounds=3))
        assert (distance(circuit), circuit.num_ticks) == (5, 2 + 3 * (4 + 2))
    assert facts("css:memory_z", hx=file, hz=file) == {"n": 25, "k": 1, "d": 5, "rounds": 5}


def test_a_larger_code_keeps_its_distance_too(monkeypatch):
    monkeypatch.setattr("qecsweep.codes.schedules._MOST_MOVES", 2**17)
    checks = rotated_checks(9)
    code = CssCode(81, *([np.flatnonzero(row).tolist() for row in checks[kind]] for kind in "xz"))
    for basis in "xz":
        circuit = stim.Circuit(scheduled_memory(basis, code, 2).replace("{p}", "0.01"))
        assert len(circuit.shortest_graphlike_error()) == 9


def test_a_distance_that_no_schedule_keeps_is_warned_of(tmp_path):
    np.save(file := str(tmp_path / "steane.npy"), HAMMING)
    with pytest.warns(UserWarning, match=r"\[\[7,1,3\]\] code: hook errors may cut it to 2"):
        assert distance(generated("css:memory_z", hx=file, hz=file)) == 2


@pytest.mark.parametrize(("d", "rounds"), [(2, 1), (2, 4), (4, 3)])
@pytest.mark.parametrize(
    "name",
    [f"{code}memory_{basis}" for code in ("toric_code:", "surface_code:xzzx_") for basis in "xz"]
    + ["honeycomb_code:memory"],
)
def test_a_code_has_the_distance_and_the_logical_qubits_that_it_names(name, d, rounds):
    noise = {"model": "uniform"} if rounds == 4 else None
    circuit, code = generated(name, noise, d=d, rounds=rounds), facts(name, d=d, rounds=rounds)

    assert_is_a_memory(circuit)
    assert (circuit.num_observables, code["d"], code["rounds"]) == (code["k"], d, rounds)
    assert len(circuit.shortest_graphlike_error(ignore_ungraphlike_errors=False)) == d
    assert circuit.num_qubits == {"t": 2 * code["n"], "s": 2 * code["n"] - 1, "h": code["n"]}[name[0]]


def test_the_honeycomb_codes_distance_is_exact():
    found = lightest_of(parse_circuit(str(generated("honeycomb_code:memory", d=4, rounds=3))), effort=0.01)
    assert (len(found.errors), found.is_exact) == (4, True)


def test_every_check_of_the_xzzx_code_has_two_of_each_pauli():
    gates = [
        line for line in generated("surface_code:xzzx_memory_z", d=5, rounds=1) if line.name in ("CX", "CZ")
    ]
    paulis = {}
    for gate in gates:
        for ancilla, _ in gate.target_groups():
            paulis[ancilla.value] = paulis.get(ancilla.value, "") + gate.name[1]
    assert {word for word in paulis.values() if len(word) == 4} <= {"XZZX", "ZXXZ"}


def test_a_hypergraph_product_has_the_parameters_of_its_formula(tmp_path, monkeypatch):
    monkeypatch.setattr("qecsweep.codes.schedules._MOST_MOVES", 2**14)
    np.save(first := str(tmp_path / "hamming.npy"), HAMMING)
    Path(second := str(tmp_path / "repetition.txt")).write_text("110\n011")

    circuit = generated("hypergraph_product:memory_x", h1=first, h2=second, rounds=2)

    assert_is_a_memory(circuit)
    assert distance(circuit) == 3
    code = facts("hypergraph_product:memory_x", h1=first, h2=second)
    assert code == {"n": 7 * 3 + 3 * 2, "k": 4 * 1, "d": 3, "rounds": 3}


def test_an_odd_honeycomb_is_refused():
    with pytest.raises(InputError, match=r"d: .*even distance"):
        generated("honeycomb_code:memory", d=3)


def test_polynomials_give_the_published_parameters():
    code = facts("bivariate_bicycle:memory_z", l=6, m=6, a="x^3+y+y^2", b="y^3+x+x^2", rounds=1)
    assert code == facts("bivariate_bicycle:memory_z", code="bb72", rounds=1)


def test_named_codes_are_one_family_with_their_own_rounds(tmp_path):
    grid = {"code": ["bb72", "bb90"], "p": [1e-5, 2e-5]}
    config = {"generator": "bivariate_bicycle:memory_z", "grid": grid, "stop": {"max_shots": 500}, "seed": 1}
    in_process.run(config, tmp_path)

    columns = load(tmp_path)[["n", "k", "d", "rounds"]].drop_duplicates()
    (result,) = fit(tmp_path, per_round="rounds")

    assert columns.to_numpy().tolist() == [[72, 12, 6, 6], [90, 8, 10, 10]]
    assert (result["size"], len(result["suppression"])) == ("d", 2)
