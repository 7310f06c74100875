"""Starts from an earlier solution and from samples."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.workloads.sci.cases import CHEMICAL_ACCURACY, WATER, random_hamiltonian, solve_here
from tests.workloads.sci.full_ci import spectrum
from workloads.errors import BadInput
from workloads.sci.hamiltonian.determinants import format_determinant, unpack
from workloads.sci.hamiltonian.orbital_matching import counterparts, orbital_signature
from workloads.sci.hamiltonian.rotation import rotated
from workloads.sci.inputs.bitstrings import read_samples
from workloads.sci.inputs.molecules import molecule

DOUBLET = random_hamiltonian(4, 2, 1)
MEDIUM = random_hamiltonian(7, 3, 2, strength=0.02).with_spin(1)
# As Qiskit writes them: β on the left, α on the right, and orbital 0 last in each half.
COUNTS = {"00010011": 1, "10000101": 3}
MATRIX = np.array([[bit == "1" for bit in text] for text in COUNTS])
SHOTS = MATRIX[[1, 0, 1, 1]]


def read(samples, limit=100):
    determinants, weights = read_samples(samples, DOUBLET, limit)
    return dict(zip(map(format_determinant, unpack(determinants, 8)), weights.tolist(), strict=True))


def bitstrings(solution):
    return solution.occupations.reshape(solution.determinants, -1)[:, ::-1].astype(bool)


@pytest.mark.parametrize(
    "samples",
    [
        COUNTS,
        {"0001 0011": 0.25, "1000 0101": 0.75},
        SHOTS,
        SHOTS.astype(int).tolist(),
        ["10000101"] * 3 + ["00010011"],
        (MATRIX, np.array([0.25, 0.75])),
    ],
)
def test_samples_have_alpha_on_the_right_and_orbital_0_last(samples):
    assert list(read(samples).items()) == [("a0ab", 0.75), ("2a00", 0.25)]


def test_qiskits_own_samples_are_read():
    from qiskit import QuantumCircuit
    from qiskit.primitives import StatevectorSampler

    circuit = QuantumCircuit(10)
    circuit.x([0, 2, 5 + 4])  # α electrons in orbitals 0 and 2, and a β one in orbital 4
    circuit.measure_all()
    shots = StatevectorSampler(seed=0).run([circuit], shots=3).result()[0].data.meas
    for samples in (shots, shots.get_counts()):
        determinants, _ = read_samples(samples, random_hamiltonian(5, 2, 1), 10)
        assert [format_determinant(one) for one in unpack(determinants, 10)] == ["a0a0b"]


def test_ci_strings_stand_for_all_their_pairs():
    alphas, betas = np.array([0b0101, 0b0011]), np.array([0b0001, 0b1000])
    assert read((alphas, betas)) == dict.fromkeys(["2a00", "20a0", "aa0b", "a0ab"], 0.25)
    state = SimpleNamespace(ci_strs_a=alphas, ci_strs_b=betas, amplitudes=np.array([[0, -0.8], [0.6, 0]]))
    assert read(state) == pytest.approx({"a0ab": 0.64, "2a00": 0.36, "20a0": 0, "aa0b": 0})


def test_of_too_many_pairs_only_low_ones_are_made():
    strings = tuple([n for n in range(2**7) if n.bit_count() == count] for count in (3, 2))
    determinants, _ = read_samples(strings, MEDIUM, 2)
    assert 16 < len(determinants) <= 32 and format_determinant(unpack(determinants, 14)[0]) == "22a0000"


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (COUNTS | {"00010111": 1}, "1 of the 3 bitstrings .* 00010111 has 3 α and 1 β .* recover_configurations"),
        ({"00110001": 1}, "wrong electron count.* α on the right"),
        (([0b0001], [0b0011]), "α string 1 .* wrong electron count"),
        (([0b10001], [1]), "does not fit 4 orbitals"),
        (([], [1]), "no α strings"),
        ({"001011": 1}, "6 bits, and these 4 orbitals need 8"),
        ({"0001002x": 1}, "only 0 and 1"),
        ({"00010011": -1}, "counts or probabilities"),
        ({"00010011": "3"}, "counts or probabilities"),
        ((MATRIX, [1.0]), "2 bitstrings and 1 probabilities"),
        ({}, "no samples"),
        ({19: 1}, "a whole bitstring"),
        (MATRIX[None], "shape"),
        (3.5, "cannot be a float"),
    ],
)
def test_bad_samples_name_their_cause(start, cause):
    with pytest.raises(BadInput, match=cause):
        solve_here(DOUBLET, start=start)


def test_a_solution_of_other_electrons_is_refused():
    with pytest.raises(BadInput, match="start has 2 α and 1 β electrons in 4 orbitals, and the problem 3 and 0"):
        solve_here(DOUBLET, spin=3, start=solve_here(DOUBLET))


def test_good_samples_are_the_first_space_and_poor_ones_are_replaced():
    good, exact = solve_here(MEDIUM, 400), spectrum(MEDIUM)[0]
    assert solve_here(MEDIUM, 400, start=bitstrings(good)).rounds[0].energy == pytest.approx(good.energy, abs=1e-7)
    lightest = bitstrings(solve_here(MEDIUM, 735))[-400:]
    poor, hasty = (solve_here(MEDIUM, 400, start=lightest, final_rounds=rounds) for rounds in (8, 0))
    assert poor.energy == pytest.approx(good.energy, abs=3e-5)
    assert hasty.energy - exact < 0.5 * (hasty.rounds[0].energy - exact)


def test_a_start_of_another_symmetry_does_not_hide_the_lowest_state():
    water, excited = molecule(WATER, "sto-3g"), "2222ab0"
    earlier = solve_here(water, 80, start=excited)
    for start, like in ((earlier, None), (bitstrings(earlier), None), ((excited, earlier), excited)):
        assert 0 <= solve_here(water, 80, start=start).energy + 1e-9 - spectrum(water, like)[0] < CHEMICAL_ACCURACY


@pytest.mark.parametrize("seed", range(3))
def test_orbitals_are_recognised_in_any_order_and_with_any_signs(seed):
    random = np.random.default_rng(seed)
    order = random.permutation(7)
    shuffled = replace(rotated(MEDIUM, np.eye(7)[:, order] * random.choice([-1, 1], 7)), rotation=None)
    np.testing.assert_array_equal(counterparts(orbital_signature(shuffled), orbital_signature(MEDIUM)), order)
    earlier = solve_here(MEDIUM, 400)
    assert solve_here(shuffled, 400, start=earlier).rounds[0].energy == pytest.approx(earlier.energy, abs=1e-6)


@pytest.mark.long
@pytest.mark.parametrize(("before", "now"), [("given", "given"), ("natural", "natural"), ("natural", "given")])
def test_a_start_survives_orbitals_that_change_places_along_a_curve(before, now):
    near, far = (molecule(f"N 0 0 0; N 0 0 {length}", "6-31g", frozen=2) for length in (1.1, 1.3))
    earlier = solve_here(near, 2000, orbital_basis=before)
    cold, warm, unmatched = (
        solve_here(far, 2000, orbital_basis=now, start=start)
        for start in (None, earlier, replace(earlier, orbital_signature=None))
    )
    assert warm.energy == pytest.approx(cold.energy, abs=2e-4)
    assert warm.rounds[0].energy - cold.energy < 0.5 * (unmatched.rounds[0].energy - cold.energy)


@pytest.mark.long
@pytest.mark.parametrize("states", [1, 3])
def test_a_curve_keeps_to_the_lowest_states_through_their_crossings(states):
    """In C₂, the Σ and Δ states of one irrep cross each other and the Π states."""
    solution = None
    for length in (1.3, 1.6, 1.9, 2.2):
        carbon = molecule(f"C 0 0 0; C 0 0 {length}", "sto-3g", frozen=2)
        solution = solve_here(carbon, 600 if states == 1 else 2400, states=states, start=solution)
        errors = solution.energies - spectrum(carbon)[:states]
        assert errors.min() > -1e-9 and errors.max() < CHEMICAL_ACCURACY, (length, errors)
