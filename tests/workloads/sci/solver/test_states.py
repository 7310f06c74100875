"""The lowest few states, against dense diagonalisation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ortho_group

from runners.launch.launcher import Launcher
from runners.rank import single_rank
from tests.workloads.sci.cases import (
    CHEMICAL_ACCURACY,
    WATER,
    cpu_pipeline,
    fcidump_text,
    random_hamiltonian,
    solve_here,
    with_exchange,
)
from tests.workloads.sci.full_ci import spectrum
from workloads.contract import Effort, Inputs
from workloads.errors import BadInput
from workloads.sci.adapter import SciWorkload
from workloads.sci.hamiltonian.integrals import Filling, Hamiltonian
from workloads.sci.hamiltonian.rotation import rotated
from workloads.sci.inputs.molecules import molecule
from workloads.sci.problem import SolveOptions
from workloads.sci.reference import SlaterCondon
from workloads.sci.solver.convergence import converge
from workloads.sci.solver.starts import read_guess
from workloads.sci.solver.state import Checkpoint

pytestmark = pytest.mark.filterwarnings("error:these may not be the")
SMALL = with_exchange(random_hamiltonian(5, 2, 2), 0.1)
MEDIUM = random_hamiltonian(7, 3, 2, strength=0.02).with_spin(1)


def check_lowest(solution, exact, tolerance=CHEMICAL_ACCURACY):
    """Each energy bounds the exact one of the same rank from above, closely, and the states are orthonormal."""
    errors = solution.energies - exact[: len(solution.energies)]
    assert errors.min() > -1e-9 and errors.max() < tolerance, errors
    overlaps = solution.state_coefficients @ solution.state_coefficients.T
    np.testing.assert_allclose(overlaps, np.eye(len(overlaps)), atol=1e-8)


@pytest.mark.parametrize("spin", [None, 0, 2, 4])
def test_the_whole_space_gives_the_exact_states_of_a_spin(spin):
    solution = solve_here(SMALL, states=5, spin=spin)
    check_lowest(solution, spectrum(SMALL.with_spin(spin)), 1e-8)
    expected = {0, 2} if spin is None else {spin / 2 * (spin / 2 + 1)}
    assert set(solution.spins_squared.round(5)) == expected


def test_the_states_are_eigenvectors_within_the_selected_space():
    solution = solve_here(MEDIUM, 60, states=2, second_order=True)
    space = [tuple(np.flatnonzero(one).tolist()) for one in solution.occupations]
    matrix, vectors = SlaterCondon(MEDIUM).matrix(space), solution.state_coefficients
    assert solution.determinants <= 60
    np.testing.assert_allclose(vectors @ matrix, solution.energies[:, None] * vectors, atol=2e-5)
    errors = solution.energies - spectrum(MEDIUM)[:2]
    assert (abs(errors + solution.second_orders) < errors / 2).all()


def test_every_member_of_a_degenerate_level_is_found():
    carbon = molecule("C 0 0 0", "6-31g", spin=2, frozen=1)
    exact = spectrum(carbon)
    assert np.ptp(exact[:3]) < 1e-6 and np.ptp(exact[3:8]) < 1e-6  # ³P and ³D
    solution = solve_here(carbon, 300, states=8)
    check_lowest(solution, exact)
    np.testing.assert_allclose(solution.spins_squared, 2, atol=1e-7)


@pytest.mark.parametrize("start", ["2222200", "2222ab0"])
def test_a_determinant_keeps_the_states_to_its_symmetry(start):
    water = molecule(WATER, "sto-3g")
    exact = spectrum(water, like=start)
    assert not np.allclose(exact[:3], spectrum(water)[:3])
    check_lowest(solve_here(water, 100, states=3, start=start), exact)


@pytest.mark.parametrize(
    ("size", "asked", "cause"),
    [
        (3, {"states": 4}, "more than max_determinants = 3"),
        (200, {"states": 6, "spin": 4}, "only 5 determinants"),
        (200, {"states": 51, "spin": 0}, "only 50 were found with this spin"),
        (200, {"states": 0}, "states"),
        (200, {"states": 101}, "states"),
        (200, {"states": 2, "spin": 1}, "4 electrons cannot have a spin"),
        (200, {"states": 2, "spin": 6}, "4 electrons cannot have a spin"),
        (200, {"states": 2, "target_energy": 0.0}, "target_energy is for one state"),
        (4, {"states": 4, "spin": 0}, "do not fit in 4 determinants"),
    ],
)
def test_what_cannot_be_solved_names_its_cause(size, asked, cause):
    with pytest.raises(BadInput, match=cause):
        solve_here(SMALL, size, **asked)


def test_a_killed_solve_resumes_to_the_same_states(tmp_path, monkeypatch):
    asked, write = {"states": 3, "checkpoint": tmp_path / "state"}, Checkpoint.write

    def write_and_die(self, state):
        write(self, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "write", write_and_die)
        solve_here(MEDIUM, 300, **asked)
    resumed, straight = solve_here(MEDIUM, 300, **asked), solve_here(MEDIUM, 300, states=3)
    np.testing.assert_allclose(resumed.energies, straight.energies, rtol=0, atol=1e-10)
    assert len(resumed.rounds) == len(straight.rounds) > 1
    check_lowest(solve_here(MEDIUM, 1000, **asked), spectrum(MEDIUM), 1e-8)
    for other in (1, 2):
        with pytest.raises(BadInput, match="another spin, states"):
            solve_here(MEDIUM, 1000, **asked | {"states": other})


def test_a_study_reports_each_state(tmp_path):
    (tmp_path / "FCIDUMP").write_text(fcidump_text(SMALL))
    workload, rank = SciWorkload({"fcidump": "FCIDUMP", "states": 3, "spin": 0}, tmp_path), single_rank("cpu")
    workload.load(rank, workload.prepare(rank))
    sample, exact = workload.measure(rank, {}, Inputs(0, "test"), Effort(stated=True)), spectrum(SMALL.with_spin(0))[:3]
    np.testing.assert_allclose([row["energy"] for row in sample.details["state"]], exact, atol=1e-8)
    assert sample.metrics["mean_energy"] == pytest.approx(exact.mean(), abs=1e-8)


def nitrogen():
    return molecule("N 0 0 0; N 0 0 2.0", "sto-3g", frozen=2)


def with_hidden_symmetry():
    """Rotations among the occupied and among the empty orbitals leave no integral zero, and the states degenerate."""
    hamiltonian, rotation = molecule("F 0 0 0; H 0 0 1.2", "6-31g", frozen=2, orbitals=7), np.eye(7)
    rotation[:3, :3], rotation[3:, 3:] = (ortho_group.rvs(size, random_state=0) for size in (3, 4))
    return replace(rotated(hamiltonian, rotation), rotation=None)


MOLECULES = {
    "stretched N2": (nitrogen, 1000),
    "its triplets": (lambda: nitrogen().with_spin(2), 1000),
    "its states of any spin": (lambda: replace(nitrogen(), spin=None), 1400),
    "C2, with doubly excited states": (lambda: molecule("C 0 0 0; C 0 0 1.2425", "sto-3g", frozen=2), 1800),
    "NO, a doublet": (lambda: molecule("N 0 0 0; O 0 0 1.5", "sto-3g", spin=1, frozen=2), 700),
    "HF, in orbitals without symmetry": (with_hidden_symmetry, 1000),
}


@pytest.mark.long
@pytest.mark.parametrize("name", MOLECULES)
def test_no_low_state_of_a_molecule_is_skipped(name):
    make, size = MOLECULES[name]
    hamiltonian = make()
    exact = spectrum(hamiltonian)
    for states, more in ((2, {}), (3, {"selector": "network"}), (4, {"orbital_basis": "natural"}), (6, {})):
        solution = solve_here(hamiltonian, size, states=states, **more)
        assert solution.determinants <= size < hamiltonian.filling.determinants
        check_lowest(solution, exact)


@pytest.mark.long
def test_a_state_that_cannot_be_ruled_out_is_reported_and_looked_at_again(tmp_path):
    sites, (p, q) = 8, np.tril_indices(8)
    hopping = -np.eye(sites, k=1) - np.eye(sites, k=-1)
    chain = Hamiltonian(Filling(sites, 3, 3), 0.0, hopping, np.diag(4.0 * (p == q))).with_spin(0)
    asked = {"states": 6, "checkpoint": tmp_path / "state"}
    for _ in range(2):  # the second call only reads the checkpoint
        with pytest.warns(RuntimeWarning, match="may not be the 6 lowest states.*raise max_determinants"):
            assert solve_here(chain, 1500, **asked).rival_gap > 0
    grown = solve_here(chain, 4000, **asked)
    assert grown.rival_gap is None
    check_lowest(grown, spectrum(chain), 1e-7)


def three_states(rank, selector, earlier):
    pipeline, options = cpu_pipeline(MEDIUM, rank, selector=selector), SolveOptions(max_determinants=300, states=3)
    guess = earlier and read_guess(earlier, MEDIUM, 300, 1)
    return converge(pipeline, options.model_copy(update={"states": 1}) if guess else options, guess=guess).best_states


@pytest.mark.long
def test_ranks_find_the_states_of_one():
    launcher, exact = Launcher("local", "cpu"), spectrum(MEDIUM)
    cases = [("perturbative", None), ("network", None), ("perturbative", solve_here(MEDIUM, 100))]
    alone = [three_states(single_rank("cpu"), *case) for case in cases]
    with launcher.team(launcher.take(2)) as team:
        for case, expected in zip(cases, alone, strict=True):
            for found in team.run(three_states, *case):
                np.testing.assert_array_equal(found[0].determinants, expected[0].determinants)
                for state, same, energy in zip(found, expected, exact, strict=False):
                    assert state.energy == pytest.approx(same.energy, abs=1e-9)
                    assert 0 < state.energy - energy < CHEMICAL_ACCURACY
