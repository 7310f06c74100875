"""Solves in natural orbitals: the same states in fewer determinants."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from runners.rank import single_rank
from tests.workloads.sci.cases import (
    N2,
    WATER,
    exact_energy,
    fcidump_text,
    random_hamiltonian,
    solve_here,
    with_exchange,
)
from workloads.contract import Effort, Inputs
from workloads.errors import BadInput
from workloads.sci.adapter import SciWorkload
from workloads.sci.density import one_particle
from workloads.sci.hamiltonian.integrals import Filling, Hamiltonian, pair_index
from workloads.sci.hamiltonian.rotation import natural_rotation, rotated
from workloads.sci.inputs.molecules import molecule
from workloads.sci.reference import SlaterCondon
from workloads.sci.solver import natural_orbitals
from workloads.sci.solver.sectors import symmetries

SYSTEM = random_hamiltonian(8, 3, 3)
NATURAL = {"orbital_basis": "natural"}


def random_rotation(orbitals):
    return np.linalg.qr(np.random.default_rng(0).standard_normal((orbitals, orbitals)))[0]


def hubbard_ring(sites, repulsion):
    hop, pairs = np.roll(np.eye(sites), 1, axis=0), np.equal(*np.tril_indices(sites))
    return Hamiltonian(Filling(sites, sites // 2, sites // 2), 0.0, -hop - hop.T, np.diag(repulsion * pairs))


def test_rotated_integrals_are_those_of_a_plain_transformation(monkeypatch):
    monkeypatch.setattr("workloads.sci.hamiltonian.rotation._CHUNK", 5 * 64)
    u, pair = random_rotation(8), pair_index(8)
    expected = np.einsum("pqrs,pa,qb,rc,sd->abcd", SYSTEM.two_body[pair][:, :, pair], u, u, u, u, optimize=True)
    np.testing.assert_allclose(rotated(SYSTEM, u).two_body[pair][:, :, pair], expected, atol=1e-13)


def test_equal_occupations_mix_neither_irreps_nor_empty_orbitals():
    density = np.diag([2, 1, 1, 0, 0.0])
    density[1, 2] = density[2, 1] = 1e-9
    assert (natural_rotation(density, np.array([[0], [0], [1], [0], [0]])) == np.eye(5)).all()


@pytest.mark.parametrize(
    "hamiltonian",
    [
        random_hamiltonian(5, 3, 2),
        with_exchange(random_hamiltonian(5, 2, 2), 0.3),
        rotated(random_hamiltonian(5, 2, 2), random_rotation(5)),
        hubbard_ring(6, 4.0),
        random_hamiltonian(3, 1, 0),
    ],
    ids=["open shell", "high spin", "non-canonical", "lattice", "one electron"],
)
def test_the_whole_space_gives_the_exact_state_with_a_diagonal_density(hamiltonian):
    hamiltonian = replace(hamiltonian, rotation=None)
    given, natural = solve_here(hamiltonian), solve_here(hamiltonian, **NATURAL)
    assert natural.energy == pytest.approx(exact_energy(hamiltonian), abs=1e-8)
    assert (given.rotation == np.eye(hamiltonian.filling.orbitals)).all()
    old, new = (one_particle(one.occupations, one.coefficients).sum(axis=0) for one in (given, natural))
    np.testing.assert_allclose(natural.rotation @ new @ natural.rotation.T, old, atol=1e-3)
    np.testing.assert_allclose(new, np.diag(new.diagonal()), atol=5e-3)


def test_occupations_and_rotation_reproduce_the_energy():
    solution = solve_here(SYSTEM, 30, **NATURAL)
    determinants = [tuple(np.flatnonzero(one).tolist()) for one in solution.occupations]
    matrix = SlaterCondon(rotated(SYSTEM, solution.rotation)).matrix(determinants)
    assert solution.coefficients @ matrix @ solution.coefficients == pytest.approx(solution.energy, abs=1e-10)


def test_water_needs_fewer_determinants_and_keeps_its_symmetries():
    water, exact = molecule(WATER, "6-31g"), -76.12087435
    given, natural = (solve_here(water, 1500, final_rounds=1, orbital_basis=one) for one in ("given", "natural"))
    assert 0 < natural.energy - exact < 0.6 * (given.energy - exact)
    labels = symmetries(water)
    assert (natural.rotation[(labels[:, None] != labels).any(axis=2)] == 0).all()


def test_a_start_names_the_same_sector_in_natural_orbitals():
    nitrogen = molecule(N2["atom"], "sto-3g", frozen=2)
    given, natural = (solve_here(nitrogen, start="2222ab00", orbital_basis=one) for one in ("given", "natural"))
    assert natural.energy == pytest.approx(given.energy, abs=1e-8)
    assert natural.energy > solve_here(nitrogen, **NATURAL).energy + 0.1


def test_a_start_on_sites_is_refused():
    with pytest.raises(BadInput, match="has no counterpart in natural orbitals"):
        solve_here(hubbard_ring(6, 4.0), start="ababab", **NATURAL)


def test_a_checkpoint_resumes_in_its_own_orbitals(tmp_path, monkeypatch):
    natural, given = tmp_path / "natural", tmp_path / "given"
    first = solve_here(SYSTEM, 40, checkpoint=natural, **NATURAL)
    solve_here(SYSTEM, 40, checkpoint=given)
    monkeypatch.delattr(natural_orbitals, "_natural_orbitals")
    grown = solve_here(SYSTEM, 80, checkpoint=natural, **NATURAL)
    assert (grown.rotation == first.rotation).all() and grown.rounds[: len(first.rounds)] == first.rounds
    assert grown.energy < first.energy
    assert (solve_here(SYSTEM, 80, checkpoint=given, **NATURAL).rotation == np.eye(8)).all()
    with pytest.raises(BadInput, match="was written in natural orbitals"):
        solve_here(SYSTEM, 80, checkpoint=natural)
    for other in (random_hamiltonian(8, 3, 3, seed=1), random_hamiltonian(7, 3, 3)):
        with pytest.raises(BadInput, match="was written for other integrals"):
            solve_here(other, 80, checkpoint=natural, **NATURAL)


def test_a_studys_trials_are_in_natural_orbitals_whatever_its_checkpoint_is_in(tmp_path):
    (tmp_path / "FCIDUMP").write_text(fcidump_text(SYSTEM))
    problem, rank = {"fcidump": str(tmp_path / "FCIDUMP"), "max_determinants": 40}, single_rank("cpu")
    given = solve_here(SYSTEM, 40, checkpoint=tmp_path / "given")
    workload = SciWorkload(problem | NATURAL | {"checkpoint": "given"}, tmp_path)
    workload.load(rank, workload.prepare(rank))
    energies = [
        workload.measure(rank, {"selector": "perturbative"}, Inputs(0, "test"), Effort(stated=stated)).metrics["energy"]
        for stated in (True, False)
    ]
    assert energies == pytest.approx([given.energy, solve_here(SYSTEM, 40, **NATURAL).energy], abs=1e-9)
    plain, spelt = (SciWorkload(problem | more, Path()).fingerprint for more in ({}, {"orbital_basis": "given"}))
    assert plain == spelt != workload.fingerprint
