"""Total spin, against PySCF's Hamiltonian and its S²."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workloads.sci.cases import (
    WIDE,
    cpu_pipeline,
    fcidump_text,
    random_hamiltonian,
    solve_here,
    strings,
    with_exchange,
)
from workloads.errors import BadInput
from workloads.sci.hamiltonian.determinants import Wavefunction
from workloads.sci.hamiltonian.integrals import Filling, Hamiltonian, pair_index
from workloads.sci.inputs.fcidump import read_fcidump
from workloads.sci.inputs.molecules import molecule
from workloads.sci.library import solve
from workloads.sci.solver.stages.spin import spin_squared
from workloads.sci.solver.state import Checkpoint

LARGER = random_hamiltonian(8, 2, 1)
HIGH_SPIN = with_exchange(random_hamiltonian(5, 2, 2), 0.4)
METHYLENE = "C 0 0 0; H 0 0.95 0.62; H 0 -0.95 0.62"


def pyscf_matrix(hamiltonian):
    """H as a dense matrix, in the order of PySCF's addresses."""
    from pyscf.fci import direct_spin1

    filling = hamiltonian.filling
    problem = hamiltonian.one_body, hamiltonian.two_body, filling.orbitals, (filling.alpha, filling.beta)
    addresses, matrix = direct_spin1.pspace(*problem, np=filling.determinants)
    order = np.argsort(addresses)
    return matrix[np.ix_(order, order)] + hamiltonian.core * np.eye(len(order))


def pyscf_spin_squared(vector, filling):
    from pyscf.fci import spin_op

    return spin_op.spin_square0(vector.copy(), filling.orbitals, (filling.alpha, filling.beta))[0]


def exact_energy_with_spin(hamiltonian, spin):
    projected = hamiltonian.with_spin(spin)
    energies, vectors = np.linalg.eigh(pyscf_matrix(projected))
    return next(
        energy
        for energy, vector in zip(energies, vectors.T, strict=True)
        if abs(pyscf_spin_squared(vector, projected.filling) - spin * (spin + 2) / 4) < 1e-6
    )


def pyscf_vector(solution):
    from pyscf.fci import cistring

    n, (alpha, beta) = solution.occupations.shape[2], solution.occupations[0].sum(axis=1).tolist()
    vector = np.zeros((cistring.num_strings(n, alpha), cistring.num_strings(n, beta)))
    for spins, coefficient in zip(solution.occupations @ 2 ** np.arange(n), solution.coefficients, strict=True):
        vector[cistring.str2addr(n, alpha, spins[0]), cistring.str2addr(n, beta, spins[1])] = coefficient
    return vector.ravel()


def check_spin_state(hamiltonian, spin, size, **more):
    solution = solve_here(hamiltonian, size, spin=spin, **more)
    projected, exact, vector = (
        hamiltonian.with_spin(spin),
        exact_energy_with_spin(hamiltonian, spin),
        pyscf_vector(solution),
    )
    assert solution.determinants <= size
    assert solution.energy == pytest.approx(vector @ pyscf_matrix(projected) @ vector, abs=1e-9)
    assert solution.spin_squared == pytest.approx(pyscf_spin_squared(vector, projected.filling), abs=1e-9)
    tolerance = 1e-10 if solution.rounds[-1].spin_adapted else 2e-3
    assert solution.spin_squared == pytest.approx(spin * (spin + 2) / 4, abs=tolerance)
    assert solution.energy > exact - 1e-9
    if size >= len(vector):
        assert solution.energy == pytest.approx(exact, abs=1e-7)
    return solution


@given(
    electrons=st.integers(2, 7),
    raised=st.integers(0, 1),
    exchange=st.sampled_from([0.0, 0.2, 0.6]),
    size=st.sampled_from([1, 3, 10, 30, 100]),
    seed=st.integers(0, 999),
)
def test_a_solve_ends_in_its_spin_and_never_below_that_state(electrons, raised, exchange, size, seed):
    hamiltonian = with_exchange(random_hamiltonian(5, -(-electrons // 2), electrons // 2, seed), exchange)
    check_spin_state(hamiltonian, electrons % 2 + 2 * raised, size)


@pytest.mark.long
def test_the_network_finds_a_singlet_above_states_of_higher_spin():
    solution = check_spin_state(HIGH_SPIN, 0, 60, selector="network", train_steps=10)
    assert solution.rounds[-1].spin_adapted and solution.energy > solve_here(HIGH_SPIN).energy + 0.1


@pytest.mark.parametrize(
    ("atom", "frozen", "spins"),
    [
        (METHYLENE, 1, (0, 2)),
        ("N 0 0 0", 1, (1, 3)),
        pytest.param("C 0 0 0", 0, (0, 2, 4), marks=pytest.mark.long),
        pytest.param("N 0 0 0; H 0 0 1.04", 0, (0, 2, 4), marks=pytest.mark.long),
        pytest.param("O 0 0 0; O 0 0 1.21", 2, (0, 2, 4), marks=pytest.mark.long),
        pytest.param("B 0 0 0; B 0 0 1.59", 2, (0, 2, 4), marks=pytest.mark.long),
        pytest.param("; ".join(f"H 0 0 {2.6 * k}" for k in range(6)), 0, (0, 2, 4, 6), marks=pytest.mark.long),
    ],
)
def test_a_molecule_is_solved_for_its_own_spin(atom, frozen, spins):
    for spin in spins:
        hamiltonian = molecule(atom, "sto-3g", spin=spin, frozen=frozen)
        solution = solve_here(hamiltonian)
        assert solution.energy == pytest.approx(exact_energy_with_spin(hamiltonian, spin), abs=1e-7)
        assert solution.spin_squared == pytest.approx(spin * (spin + 2) / 4, abs=1e-6)


@pytest.mark.parametrize("size", [40, 150])
def test_a_stretched_chain_in_a_part_of_its_space_is_a_singlet(size):
    check_spin_state(molecule("; ".join(f"H 0 0 {2.2 * k}" for k in range(6)), "sto-3g"), 0, size)


def test_a_contaminated_solve_goes_on_in_whole_configurations():
    solution = check_spin_state(with_exchange(random_hamiltonian(5, 2, 2), 0.05), 0, 15)
    assert not solution.rounds[0].spin_adapted and solution.rounds[-1].spin_adapted


def test_configurations_span_several_words():
    orbitals, active = WIDE["bits 63 and 64 of 84"]
    wide = random_hamiltonian(orbitals, 2, 1, active=active)
    pairs = pair_index(orbitals)[np.ix_(active, active)][np.tril_indices(len(active))]
    wide.two_body[pairs, pairs] = with_exchange(wide, 6.0).two_body[pairs, pairs]
    narrow = Hamiltonian(
        Filling(6, 2, 1), wide.core, wide.one_body[np.ix_(active, active)], wide.two_body[np.ix_(pairs, pairs)]
    )
    start = "".join({active[0]: "a", active[1]: "a", active[2]: "b"}.get(orbital, "0") for orbital in range(orbitals))
    solution = solve_here(wide, 1000, spin=1, start=start)
    assert solution.rounds[-1].spin_adapted
    assert solution.energy == pytest.approx(exact_energy_with_spin(narrow, 1), abs=1e-8)


@pytest.mark.parametrize("ms2", [0, 2])
def test_a_file_gives_its_lowest_state_with_a_warning_and_spin_selects(tmp_path, ms2):
    (tmp_path / "FCIDUMP").write_text(fcidump_text(HIGH_SPIN.with_spin(ms2)))
    hamiltonian, asked = read_fcidump(tmp_path / "FCIDUMP"), {"selector": "perturbative", "device": "cpu"}
    exact = {spin: exact_energy_with_spin(HIGH_SPIN, spin) for spin in (0, 2, 4)}
    with pytest.warns(RuntimeWarning, match=r"⟨S²⟩ = 6\.000.*give spin"):
        assert solve(hamiltonian, **asked).energy == pytest.approx(exact[4], abs=1e-7)
    with warnings.catch_warnings(action="error"):
        assert {spin: solve(hamiltonian, spin=spin, **asked).energy for spin in exact} == pytest.approx(exact, abs=1e-7)


def test_a_spin_adapted_checkpoint_resumes_and_serves_no_other_spin(tmp_path, monkeypatch):
    path, write = tmp_path / "state", Checkpoint.write
    whole = solve_here(HIGH_SPIN, 70, spin=0, growth=1.2)

    def write_and_stop(checkpoint, state):
        write(checkpoint, state)
        if state.spin_adapted:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "write", write_and_stop)
    for _ in whole.rounds:
        with pytest.raises(KeyboardInterrupt):
            solve_here(HIGH_SPIN, 70, spin=0, growth=1.2, checkpoint=path)
    resumed = solve_here(HIGH_SPIN, 70, spin=0, growth=1.2, checkpoint=path)
    assert [one.energy for one in resumed.rounds] == pytest.approx([one.energy for one in whole.rounds], abs=1e-12)
    for spin in (None, 2):
        with pytest.raises(BadInput, match="spin"):
            solve_here(HIGH_SPIN, 70, spin=spin, checkpoint=path)


@pytest.mark.parametrize("spin", [None, 0])
def test_a_checkpoint_of_format_1_resumes(tmp_path, spin):
    """The first release wrote it, for HIGH_SPIN in 40 determinants."""
    path = shutil.copy(Path(__file__).with_name("format_1.checkpoint"), tmp_path)
    stored = np.load(path)["best_energy"].item()
    assert solve_here(HIGH_SPIN, 40, checkpoint=path).energy == stored
    solution = solve_here(HIGH_SPIN, 100, spin=spin, checkpoint=path)
    assert solution.energy == pytest.approx(exact_energy_with_spin(HIGH_SPIN, 4 if spin is None else spin), abs=1e-7)


def test_the_spin_of_a_mixed_state_is_that_of_pyscf():
    solution = solve_here(LARGER, 9)
    assert solution.spin_squared == pytest.approx(pyscf_spin_squared(pyscf_vector(solution), LARGER.filling))
    assert solution.spin_squared > 0.75 + 1e-5


def test_the_spin_of_a_state_with_many_open_shells_is_that_of_pyscf():
    from pyscf.fci import cistring, spin_op

    filling, random = Filling(8, 4, 4), np.random.default_rng(0)
    addresses = random.permutation(70)
    occupied = cistring.gen_occslst(range(8), 4)  # a string's complement has the opposite address
    space = [(*occupied[address], *(8 + occupied[69 - address])) for address in addresses]
    vector = np.zeros((70, 70))
    vector[addresses, 69 - addresses] = coefficients = random.choice([-1, 1], 70) / 70**0.5
    state = Wavefunction(strings(filling, space), coefficients, 0.0)
    engine = cpu_pipeline(random_hamiltonian(8, 4, 4)).engine
    assert spin_squared(engine, filling, state) == pytest.approx(spin_op.spin_square0(vector, 8, (4, 4))[0])
