"""Each field's networks against brute force, and the files that describe them."""

import itertools
import json
import math

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from tests.workloads.tensor_network.cases import numpy_value, reference_values, state_vector
from workloads.errors import BadInput
from workloads.tensor_network.inputs import cnf, error_model, qsim, syndrome_network
from workloads.tensor_network.library import contract, network

PAULIS = {"X": np.array([[0, 1], [1, 0]]), "Y": np.array([[0, -1j], [1j, 0]]), "Z": np.diag([1, -1])}


def value(source):
    return contract(source, device="cpu", path_seconds=0.1)


@pytest.fixture
def written(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("large", [False, pytest.param(True, marks=pytest.mark.long)])
def test_reference_values(reference_data, large):
    cases = list(reference_values(reference_data, large))
    assert len(cases) >= 6
    for file, bits, wanted in cases:
        found = contract(network(file, bitstring=bits), device="cpu", device_memory="2GB")
        assert found == pytest.approx(wanted, rel=1e-9, abs=0 if wanted else 1e-14), file


def test_reference_files_without_a_value(reference_data):
    for entry in json.loads((reference_data / "tn" / "reference.json").read_text()):
        file = reference_data / "tn" / entry["file"]
        if "refuse" in entry:
            with pytest.raises(BadInput, match=rf"{file.name} line \d+: .*(measure|reset)"):
                network(file)
        elif entry["kind"] == "network":
            read = network(file)
            assert len(read.inputs) == entry["tensors"] and len(read.size_dict) == entry["indices"]
            assert len(read.output) == entry["output_indices"]


@pytest.mark.parametrize("seed", range(3))
def test_a_random_circuit_gives_its_state_vector(seed):
    state, number = state_vector(qsim.sycamore_like(3, 3, 7, seed)), 100 + 37 * seed
    found = value(network(generator="sycamore", rows=3, columns=3, cycles=7, seed=seed, bitstring=f"{number:09b}"))
    assert found == pytest.approx(state[number], rel=1e-10)


def test_a_qsim_file_with_controls(written):
    file = written("c.qsim", "3\n0 h 0\n0 x 1\n1 c 0 1 rx 2 1.0\n2 m 0 1 2\n")
    assert value(network(file, bitstring="111")) == pytest.approx(-1j * math.sin(0.5) / math.sqrt(2))
    assert value(network(file, bitstring="011")) == 0


literals = st.integers(1, 8).flatmap(lambda variable: st.sampled_from([variable, -variable]))


@given(st.lists(st.lists(literals, max_size=7), max_size=9))
def test_models_are_counted_over_all_declared_variables(clauses):
    rows = itertools.product([False, True], repeat=9)
    count = sum(all(any(row[abs(x) - 1] == (x > 0) for x in clause) for clause in clauses) for row in rows)
    assert value(cnf.counting_network(cnf.Formula(9, clauses))) == pytest.approx(count, rel=1e-12)


@pytest.mark.parametrize("parities", ["auto", "fourier", "direct"])
def test_a_syndrome_has_the_probability_of_its_errors(written, parities):
    errors = [(0.1, "D0"), (0.2, "D0 D1"), (0.7, "D1 D2 L0"), (0.05, "D2 ^ D0 D2"), (0.3, "D2 L0"), (0.01, "L0")]
    file = written("m.dem", "".join(f"error({p}) {targets}\n" for p, targets in errors) + "detector D3\n")
    wanted = dict.fromkeys(map("".join, itertools.product("01", repeat=5)), 0.0)
    for happened in itertools.product([0, 1], repeat=len(errors)):
        words = [word for on, (_, targets) in zip(happened, errors, strict=True) if on for word in targets.split()]
        bits = "".join(str(words.count(name) % 2) for name in ("D0", "D1", "D2", "D3", "L0"))
        wanted[bits] += math.prod(p if on else 1 - p for on, (p, _) in zip(happened, errors, strict=True))
    found = {bits: value(network(file, bitstring=bits, parities=parities)) for bits in wanted}
    assert found == pytest.approx(wanted, rel=1e-10, abs=0)


def test_a_tiny_probability_keeps_its_digits():
    model = error_model.ErrorModel(40, 0, {(check,): 1e-10 for check in range(40)})
    mantissa, exponent = contract(
        syndrome_network.probability_network(model, "1" * 40), with_exponent=True, device="cpu"
    )
    assert math.log10(mantissa) + exponent * math.log10(2) == pytest.approx(-400)


@pytest.mark.parametrize("observable", ["Z4", "X0 Z1", "y2*x3"])
def test_dynamics_follow_the_trotter_steps(observable):
    def on(factors):
        matrix = np.ones((1, 1))
        for site in range(6):
            matrix = np.kron(matrix, PAULIS[factors[site]] if site in factors else np.eye(2))
        return matrix

    bonds = [(0, 1), (1, 2), (3, 4), (4, 5), (0, 3), (1, 4), (2, 5)]
    step = scipy.linalg.expm(0.25j * 0.8 * sum(on(dict.fromkeys(bond, "Z")) for bond in bonds))
    step = step @ scipy.linalg.expm(0.25j * 1.3 * sum(on({site: "X"}) for site in range(6)))
    state = np.linalg.matrix_power(step, 3)[:, 0]
    measured = on({int(word[1]): word[0] for word in observable.upper().replace("*", " ").split()})
    found = network(generator="ising", rows=2, columns=3, steps=3, coupling=0.8, field=1.3, observable=observable)
    assert value(found) == pytest.approx(state.conj() @ measured @ state, rel=1e-10)


def test_a_json_network_takes_the_users_arrays_in_the_order_of_their_numbers(written, tmp_path):
    content = {"inputs": [[f"é{n}", f"é{n + 1}"] for n in range(12)], "output": ["é12", "é0"]}
    file = written("n.json", json.dumps(content | {"size_dict": {f"é{n}": 3 for n in range(13)}}, ensure_ascii=False))
    arrays = np.random.default_rng(0).normal(size=(12, 3, 3))
    np.savez(tmp_path / "a.npz", **{f"t{n}": arrays[n] for n in sorted(range(12), key=str)})
    np.testing.assert_allclose(value(network(file, arrays=tmp_path / "a.npz")), np.linalg.multi_dot(arrays).T)
    first, again, other = (numpy_value(network(file, seed=seed)) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()
    np.savez(tmp_path / "a.npz", *arrays[:, :2])
    with pytest.raises(BadInput, match=r"arr_0 has shape \(2, 3\), and tensor 0 needs \(3, 3\)"):
        network(file, arrays=tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("f.CNF", "c a title\n\np  cnf 3 2\n 1\t-2 0 2\n3 0\n%\n0\n", 4),
        ("c.qsim", "# a title\n1\n\n0\tH 0  # a gate\n", math.sqrt(0.5)),
        ("m.dem", "# a title\nrepeat 2 {\n\terror(0.1) D0\n}", 0.82),
        ("m.stim", "X_ERROR(0.1) 0\nm 0\n\nDETECTOR rec[-1]", 0.9),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(written, name, text, wanted, line_end):
    assert value(network(written(name, "\ufeff" + text.replace("\n", line_end)))) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.qsim", "2\n0 h 0\n1 czz 0 1\n", "line 3: unknown gate 'czz'; did you mean 'cz'"),
        ("c.qsim", "2\n0 h 0\n1 fs 0 1 0.5", "line 3: .*cut short"),
        ("c.qsim", "2\n0 m 0\n1 h 0\n", "line 3: qubit 0 was measured on line 2"),
        ("c.qsim", "2\n0 cz 0 2\n", "line 2: .*qubits from 0 to 1"),
        ("c.qsim", "2\n0 rz 0 0,5\n", "line 2: .*angles in radians"),
        ("c.qsim", "0 h 0\n", "line 1: .*number of qubits"),
        ("f.cnf", "p cnf 3 2\n1 2 0\n", "line 2: the file ends after 1 of 2"),
        ("f.cnf", "p cnf 3 2\n1 2 0\n-1 3", "line 3: the last clause"),
        ("f.cnf", "p cnf 3 1\n1 4 0\n", "line 2: '4' is not a literal"),
        ("f.cnf", "p cnf 3 1\n1 0\n2 0\n", "line 3: there are more clauses"),
        ("f.cnf", "1 2 0\n", "line 1: expected the header"),
        ("m.dem", "error(0.1) D0\nerror(0.", "line 2"),
        ("m.stim", "H 0\nFOO 0\n", "line 2: .*FOO"),
        ("m.stim", "H 0\nM 0\nDETECTOR rec[-1]\n", "non-deterministic"),
        ("n.json", '{"inputs": [["a"]],\n"output"', "line 2 is not JSON.*cut short"),
        ("n.json", '{"inputs": [["a"],], "output": []}', "line 1 is not JSON.*trailing commas"),
        ("n.json", '{"inputs": [["a"]], "output": []}', "has no 'size_dict'"),
        ("n.json", '{"inputs": [["a"]], "output": ["b"], "size_dict": {"a": 2}}', "'b' is in no tensor"),
        ("n.json", '{"inputs": [["a", "a"]], "output": [], "size_dict": {"a": 1e6}}', "8,000,000,000,000 bytes"),
        ("n.json", "[" * 100_000, "nested too deeply"),
        ("n.csv", "", "no known format"),
    ],
    ids=lambda each: each[-24:],
)
def test_a_bad_file_is_refused_with_its_line(written, name, text, message):
    with pytest.raises(BadInput, match=f"{name}.*{message}"):
        network(written(name, text))


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ({"generator": "sycamore", "bitstring": "01"}, "has 2 bits, and needs 16"),
        ({"generator": "sycamore", "bitstring": "2" * 16}, "only 0 and 1"),
        ({"generator": "sycamore", "bitstring": 110}, "quote it"),
        ({"generator": "surface_code", "bitstring": "0"}, "16 for the detectors, then 1 for the observables"),
        ({"generator": "sycamore", "noise": 0.1}, "noise has no effect"),
        ({"generator": "sycamore", "cycles": 10**9}, "limit"),
        ({"generator": "ising", "observable": "Z16"}, "off the lattice"),
        ({"generator": "ising", "observable": "Z1 X1"}, "distinct sites"),
        ({"generator": "isng"}, "did you mean 'ising'"),
        ({}, "either file, or generator"),
        ({"file": "absent.qasm"}, "does not exist"),
    ],
)
def test_a_bad_problem_is_refused(problem, message):
    with pytest.raises(BadInput, match=message):
        network(**problem)
