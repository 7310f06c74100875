"""Density matrices of sparse wavefunctions, beside their specification and PySCF."""

from functools import partial

import numpy as np
import pytest

from tests.workloads.sci.cases import WIDE, all_determinants, random_hamiltonian, solve_here, strings
from workloads.errors import BadInput
from workloads.sci import density, reference
from workloads.sci.hamiltonian.determinants import unpack
from workloads.sci.hamiltonian.integrals import Filling, pair_index


def sparse_states(filling, size, active=None):
    """Some determinants in a random order, as tuples and as occupations, and two vectors over them."""
    random, space = np.random.default_rng(size), all_determinants(filling, active)
    chosen = [space[k] for k in random.permutation(len(space))[:size]]
    occupations = unpack(strings(filling, chosen), filling.qubits).reshape(len(chosen), 2, -1)
    return chosen, occupations, *random.standard_normal((2, len(chosen)))


@pytest.mark.parametrize(
    ("filling", "size"),
    [
        (Filling(5, 3, 2), 14),
        (Filling(5, 1, 3), 14),
        (Filling(5, 3, 0), 7),
        (Filling(4, 0, 1), 3),
        (Filling(3, 3, 1), 3),
        (Filling(4, 2, 2), 1),
        (Filling(1, 1, 1), 1),
    ],
    ids=str,
)
def test_the_kernel_follows_the_specification(filling, size):
    chosen, occupations, ket, other = sparse_states(filling, size)
    for bra in (None, other):
        states = (dict(zip(chosen, vector, strict=True)) for vector in (ket if bra is None else bra, ket))
        one, two = reference.density_matrices(filling.orbitals, *states)
        np.testing.assert_allclose(density.one_particle(occupations, ket, bra), one, atol=1e-12)
        np.testing.assert_allclose(density.two_particle(occupations, ket, bra), two, atol=1e-12)


@pytest.mark.parametrize("case", ["bits 31 and 32", pytest.param("three words", marks=pytest.mark.long)])
def test_empty_orbitals_between_the_electrons_change_nothing(case):
    orbitals, active = WIDE[case]
    _, wide, ket, _ = sparse_states(Filling(orbitals, 3, 2), 120, active)
    found, expected = density.two_particle(wide, ket), density.two_particle(wide[:, :, active], ket)
    np.testing.assert_allclose(found[np.ix_(range(3), *[active] * 4)], expected, atol=1e-12)
    assert np.count_nonzero(found) == np.count_nonzero(expected)


def test_strings_of_two_words_have_the_right_one_particle_matrix():
    active = (0, 62, 63, 64, 65, 127)
    _, wide, ket, _ = sparse_states(Filling(128, 3, 2), 120, active)
    found = density.one_particle(wide, ket)[np.ix_(range(2), active, active)]
    np.testing.assert_allclose(found, density.one_particle(wide[:, :, active], ket), atol=1e-12)


def test_they_are_pyscfs_in_its_order_and_in_rotated_orbitals():
    fci = pytest.importorskip("pyscf.fci")
    n, electrons = 7, (4, 3)
    _, occupations, ket, bra = sparse_states(Filling(n, *electrons), 500)
    addresses = [fci.cistring.strs2addr(n, electrons[s], occupations[:, s] @ (1 << np.arange(n))) for s in (0, 1)]
    dense = np.zeros((2, 35, 35))
    dense[:, *addresses] = bra, ket
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((n, n)))[0]
    dense = [fci.addons.transform_ci(vector, electrons, rotation.T) for vector in dense]

    by_spin = fci.direct_spin1.make_rdm12s(dense[1], n, electrons)
    transition = fci.direct_spin1.trans_rdm12(*dense, n, electrons)
    for particles in (1, 2):
        ours = partial(density.density_matrix, occupations, ket, rotation, particles)
        np.testing.assert_allclose(ours(by_spin=True), by_spin[particles - 1], atol=1e-10)
        np.testing.assert_allclose(ours(by_spin=False, bra=bra), transition[particles - 1], atol=1e-10)


def test_a_solutions_matrices_give_each_states_energy_from_the_given_integrals():
    hamiltonian, pair = random_hamiltonian(7, 3, 2), pair_index(7)
    solution = solve_here(hamiltonian, 200, states=2, orbital_basis="natural")
    assert abs(solution.rotation - np.eye(7)).max() > 0.01
    for state, energy in enumerate(solution.energies):
        one, two = (solution.density_matrix(particles, state=state) for particles in (1, 2))
        found = np.vdot(hamiltonian.one_body, one) + np.vdot(hamiltonian.two_body[pair][:, :, pair], two) / 2
        assert hamiltonian.core + found == pytest.approx(energy, abs=1e-11)
    assert solution.density_matrix(by_spin=True).trace(axis1=1, axis2=2) == pytest.approx([3, 2])
    for wrong, cause in (({"particles": 3}, "1 or 2"), ({"state": 2}, "from 0 to 1")):
        with pytest.raises(BadInput, match=cause):
            solution.density_matrix(**wrong)
