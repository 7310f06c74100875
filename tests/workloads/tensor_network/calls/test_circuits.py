"""`amplitudes`, `probabilities` and `expectation`, against Qiskit's state vector and sums over all errors."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
import stim
from qiskit import QuantumCircuit, qasm2
from qiskit.circuit import Gate, Parameter, library
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Pauli, SparsePauliOp, Statevector, random_clifford, random_pauli_list, random_unitary
from qiskit.synthesis import QDrift

from autotune import tensor_network as tn
from tests.workloads.tensor_network.test_adapter import loaded
from workloads.errors import BadInput
from workloads.tensor_network.calls import batches
from workloads.tensor_network.inputs.light_cone import LightCones
from workloads.tensor_network.inputs.qiskit_circuit import from_qiskit

CPU = {"device": "cpu", "path_seconds": 0}


def state_of(circuit):
    """With an axis for each qubit, qubit 0 first."""
    return Statevector(circuit).data.reshape([2] * circuit.num_qubits).T


def entries(table, texts):
    return np.array([table[tuple(slice(None) if bit == "*" else int(bit) for bit in text)] for text in texts])


def random_texts(rng, count, length):
    """Some bits are open, some the same in all, and the rest random."""
    kinds = rng.choice(list("*01????"), length)
    return ["".join(str(rng.integers(2)) if kind == "?" else kind for kind in kinds) for _ in range(count)]


@pytest.fixture(params=["as chosen", "tied, in pieces", "one by one"])
def every_way(request, monkeypatch):
    if request.param == "tied, in pieces":
        monkeypatch.setattr(batches, "_MOST_RESULT_BITS", 3)
        monkeypatch.setattr(batches, "_MOST_ROWS", 3)
    elif request.param == "one by one":
        monkeypatch.setattr(batches, "_best_batch", lambda *_: None)


def test_amplitudes_are_those_of_the_state_vector(every_way):
    for seed in range(6):
        rng, circuit = np.random.default_rng(seed), random_circuit(6, 4, max_operands=3, seed=seed)
        circuit.global_phase, texts = seed, random_texts(rng, 8, 6)
        np.testing.assert_allclose(tn.amplitudes(circuit, texts, **CPU), entries(state_of(circuit), texts), atol=1e-12)


def bell_and_one():
    circuit = QuantumCircuit(3)
    circuit.x(0)
    circuit.h(1)
    circuit.cx(1, 2)
    return circuit


def test_bitstrings_come_in_several_forms_with_qubit_0_leftmost(tmp_path):
    circuit, root = bell_and_one(), 0.5**0.5
    qasm2.dump(circuit.measure_all(inplace=False), file := tmp_path / "c.qasm")
    for texts in (
        ["100", "001", "1_1 1"],
        np.array([[1, 0, 0], [0, 0, 1], [1, 1, 1]], bool),
        iter(["100", "001", "111"]),
    ):
        np.testing.assert_allclose(tn.amplitudes(file, texts, **CPU), [root, 0, root])
    assert tn.amplitudes(circuit, bitstrings="100", **CPU) == pytest.approx(root)
    np.testing.assert_allclose(tn.probabilities(circuit, "1**", **CPU), np.eye(2) / 2)
    np.testing.assert_allclose(tn.contract(tn.network(circuit, bitstring="*1*"), **CPU), [[0, 0], [0, root]])
    assert tn.amplitudes(circuit, [], **CPU).shape == (0,)


def test_many_bitstrings_take_one_contraction(monkeypatch):
    circuit, rng, networks, value_of = QuantumCircuit(40), np.random.default_rng(0), [], batches.value_of
    angles, bits = rng.uniform(1, 2, 40), rng.integers(2, size=(500, 40))
    for qubit in range(40):
        circuit.ry(angles[qubit], qubit)
    circuit.cz(range(39), range(1, 40))
    monkeypatch.setattr(batches, "value_of", lambda *given: networks.append(given) or value_of(*given))
    wanted = np.where(bits, np.sin(angles / 2), np.cos(angles / 2)).prod(1) * (-1) ** (bits[:, 1:] & bits[:, :-1]).sum(
        1
    )
    np.testing.assert_allclose(tn.amplitudes(circuit, bits, **CPU), wanted)
    assert len(networks) == 1


def test_a_circuit_that_only_fixed_bits_make_narrow_is_contracted_for_each():
    circuit, bits = QuantumCircuit(36), np.random.default_rng(0).integers(2, size=(2, 36))
    bits[1] = 1 - bits[0]
    circuit.h(range(36))
    for pair in itertools.combinations(range(36), 2):
        circuit.cp(0.1, *pair)
    wanted = np.exp(0.05j * bits.sum(1) * (bits.sum(1) - 1)) / 2**18
    np.testing.assert_allclose(tn.amplitudes(circuit, bits, **CPU), wanted)


def test_qiskits_larger_operations_keep_their_phases():
    inner, circuit = random_circuit(2, 2, seed=1), QuantumCircuit(6, global_phase=0.3)
    inner.global_phase = 0.7
    circuit.initialize([0.6, 0.8j], 4)
    circuit.h([0, 1, 2, 3, 5])
    circuit.append(inner.to_gate().control(1, ctrl_state=0), [3, 0, 5])
    circuit.append(inner.to_instruction(), [4, 1])
    circuit.append(library.SGate().control(1, annotated=True), [2, 1])
    circuit.append(random_clifford(2, seed=0), [5, 2])
    circuit.unitary(random_unitary(32, seed=0), [5, 0, 3, 1, 2])
    circuit.append(library.QFTGate(5), [1, 0, 2, 5, 4])
    circuit.mcx([0, 1, 2, 3, 4], 5)
    circuit.append(library.GlobalPhaseGate(0.2))
    circuit.barrier()
    for labels in (["ZZI", "IZZ", "III"], ["XYI", "IZZ", "ZII"]):
        circuit.append(library.PauliEvolutionGate(SparsePauliOp(labels, [0.3, 0.5, 0.9]), 0.8), [4, 0, 2])
    np.testing.assert_allclose(tn.amplitudes(circuit, "******", **CPU), state_of(circuit), atol=1e-10)


def test_an_evolution_is_exact_though_its_synthesis_samples():
    circuit, operator = QuantumCircuit(2), SparsePauliOp(["ZZ", "IZ", "II"], [0.3, -0.5, 0.9])
    circuit.h([0, 1])
    circuit.append(library.PauliEvolutionGate(operator, 0.8, synthesis=QDrift(seed=1)), [0, 1])
    wanted = np.exp(-0.8j * operator.to_matrix().diagonal()).reshape(2, 2).T / 2
    np.testing.assert_allclose(tn.amplitudes(circuit, "**", **CPU), wanted)


def test_a_matrix_that_is_not_unitary_is_refused_outside_the_light_cone_too():
    circuit = bell_and_one()
    circuit.append(library.UnitaryGate(np.diag([1, 0.1]), check_input=False), [2])
    with pytest.raises(BadInput, match=r"unitary on qubits \[2\] is not unitary"):
        tn.expectation(circuit, "Z1", **CPU)


def test_a_probability_below_the_range_of_floats_comes_with_a_warning():
    circuit = QuantumCircuit(20)
    circuit.ry(2e-10, range(20))
    with pytest.warns(RuntimeWarning, match=r"about 10\^-400"):
        assert tn.probabilities(circuit, "1" * 20, **CPU) == 0


def with_operations(change):
    circuit = QuantumCircuit(3, 1)
    circuit.h(0)
    change(circuit)
    return circuit


@pytest.mark.parametrize(
    ("circuit", "bitstrings", "message"),
    [
        (bell_and_one(), ["000", "00"], "bitstring 1 has 2 bits, and needs 3: one for each qubit"),
        (bell_and_one(), ["0x0"], "bitstring 0 holds 'x'"),
        (bell_and_one(), ["0*0", "*00"], r"bitstring 1 has \* in other places"),
        (bell_and_one(), [[0, 2, 0]], "bitstring 0 holds 2"),
        (bell_and_one(), [[0, 1]], "has 2 bits, and needs 3"),
        (bell_and_one(), [5, 6], "write each as a text"),
        (bell_and_one(), 5, "should be a list"),
        (QuantumCircuit(40), "*" * 40, r"write fewer \*"),
        (with_operations(lambda c: c.rx(Parameter("t"), 0)), "000", "unbound parameters, such as t"),
        (with_operations(lambda c: c.reset(0)), "000", "qubit 0 is reset after a gate"),
        (with_operations(lambda c: [c.measure(0, 0), c.x(0)]), "000", "after its measurement"),
        (with_operations(lambda c: c.if_test((0, 1), QuantumCircuit(1), [0], [])), "000", "classical control"),
        (with_operations(lambda c: c.append(Gate("secret", 1, []), [0])), "000", "secret is opaque"),
        (np.eye(2), "0", "not a numpy.ndarray"),
    ],
)
def test_bad_circuits_and_bitstrings_are_named(circuit, bitstrings, message):
    with pytest.raises(BadInput, match=message):
        tn.amplitudes(circuit, bitstrings, **CPU)


def error_table(seed, noise):
    """A model of 6 checks, of which nothing flips the fifth, and its probabilities by a sum over all errors."""
    rng, lines, table = np.random.default_rng(seed), ["detector D4", "logical_observable L0"], np.zeros([2] * 6)
    table.flat[0] = 1
    for _ in range(8):
        checks, p = rng.choice([0, 1, 2, 3, 5], rng.integers(1, 4), replace=False), noise * rng.uniform(0.5, 1)
        lines.append(f"error({p!r}) " + " ".join("L0" if check == 5 else f"D{check}" for check in checks))
        table = (1 - p) * table + p * np.flip(table, checks)
    return stim.DetectorErrorModel("\n".join(lines)), table


@pytest.mark.parametrize("noise", [0.1, 1e-6])
def test_probabilities_keep_their_digits_however_rare(every_way, noise):
    for seed in range(3):
        (model, table), texts = error_table(seed, noise), random_texts(np.random.default_rng(seed), 8, 6)
        np.testing.assert_allclose(tn.probabilities(model, texts, **CPU), entries(table, texts), rtol=1e-8)
    np.testing.assert_allclose(tn.amplitudes(model, "******", **CPU), table, rtol=1e-8)
    np.testing.assert_allclose(tn.contract(tn.network(model, bitstring="*0*10*"), **CPU), table[:, 0, :, 1, 0], 1e-8)


def test_single_precision_keeps_the_digits_of_rare_syndromes_too():
    model, table = error_table(0, 0.003)
    texts = [f"{number:06b}" for number in range(64)]
    np.testing.assert_allclose(tn.probabilities(model, texts, precision="single", **CPU), table.ravel(), rtol=3e-4)


def test_a_herald_may_be_open_or_vary():
    circuit = stim.Circuit("HERALDED_ERASE(0.2) 0\nM 0\nDETECTOR rec[-2]\nOBSERVABLE_INCLUDE(0) rec[-1]")
    table = np.array([[0.8, 0], [0.1, 0.1]])
    for texts, parities in itertools.product([["**"], ["0*", "1*"], ["*1"], ["00", "01", "11"]], ["auto", "direct"]):
        np.testing.assert_allclose(tn.probabilities(circuit, texts, parities=parities, **CPU), entries(table, texts))


def test_expectation_values_are_those_of_the_state_vector():
    for seed in range(8):
        rng, circuit = np.random.default_rng(seed), random_circuit(5, 3, max_operands=3, seed=seed)
        for a, b in (rng.permutation(5)[:2].tolist() for _ in range(4)):
            circuit.cx(a, b)
            getattr(circuit, rng.choice(["rz", "rz", "ry"]))(0.7, b)
            circuit.cx(*[(a, b), (a, b), (b, a)][rng.integers(3)])
        sparse = [("Z", [seed % 5], 0.5), ("XY", [3, 1], -2.0), ("ZX", [0, 4], 1.5), ("", [], 0.25)]
        operator = SparsePauliOp.from_sparse_list(sparse, 5)
        wanted, written = Statevector(circuit).expectation_value(operator), {f"Z{seed % 5}": 0.5, "X3 Y1": -2}
        written |= {"z0*x4": 1.5, "I": 0.25}
        found = tn.expectation(circuit, written, **CPU)
        assert type(found) is float and found == pytest.approx(wanted, abs=1e-12)
        assert tn.contract(tn.network(circuit, observable=written), **CPU) == pytest.approx(wanted, abs=1e-12)
        for other in (SparsePauliOp(random_pauli_list(5, 2, seed), [1j, 2]), Pauli("-IIIZY")):
            wanted = Statevector(circuit).expectation_value(other)
            assert tn.expectation(circuit, other, **CPU) == pytest.approx(wanted, abs=1e-12)


def test_a_terms_cone_grows_by_one_neighbour_for_each_layer():
    circuit = QuantumCircuit(200)
    circuit.h(range(200))
    for qubit in range(199):  # in this order, each gate would pull the one before it into the cone
        circuit.cx(qubit, qubit + 1)
        circuit.rz(0.4, qubit + 1)
        circuit.cx(qubit, qubit + 1)
    circuit.rx(0.6, range(200))
    assert LightCones(from_qiskit(circuit))._cone([((150, "z"), (151, "z"))])[0] == [149, 150, 151, 152]
    assert tn.expectation(circuit, "Z150 Z151", **CPU) == pytest.approx(np.sin(1.2) * np.sin(0.8) / 2)


@pytest.mark.parametrize(
    ("observable", "message"),
    [
        ("Z0 W1", "unknown Pauli 'W'"),
        ("ZZI", "each with its number"),
        ("iZ0", "each with its number"),
        ("Z0 X0", "distinct sites"),
        ("Z3", "qubits are 0 to 2"),
        ({"Z0": "1"}, "finite number"),
        (["Z0"], "a mapping of such texts"),
        (SparsePauliOp("ZZ"), "on 2 qubits and the circuit on 3"),
        (SparsePauliOp("ZZZ", np.array([Parameter("w")])), "unbound parameters"),
    ],
)
def test_a_bad_observable_is_named(observable, message):
    with pytest.raises(BadInput, match=message):
        tn.expectation(bell_and_one(), observable, **CPU)


@pytest.mark.long
def test_the_example_finds_the_best_angles_of_one_layer(capsys):
    runpy.run_path(Path(__file__).parents[4] / "examples" / "tensor_network_qaoa.py", run_name="__main__")
    assert "mean share of edges cut: 0.692" in capsys.readouterr().out


def test_a_study_takes_open_bits_and_observables(tmp_path):
    qasm2.dump(bell_and_one(), tmp_path / "c.qasm")
    for keys, wanted in [
        ({"bitstring": "1**"}, 2**0.5),
        ({"observable": "Y1 Y2"}, -1),
        ({"observable": {"Z0": 3.0, "X1 X2": 1}}, -2),
    ]:
        assert loaded({"file": "c.qasm", **keys}, folder=tmp_path)({}).metrics["value_real"] == pytest.approx(wanted)
    with pytest.raises(BadInput, match="both bitstring"):
        tn.network(tmp_path / "c.qasm", bitstring="000", observable="Z0")
