"""Whole spectra by dense diagonalisation of PySCF's matrix, which can skip no state as an iterative solver might."""

import functools

import numpy as np
from pyscf.fci import cistring, direct_spin1

from workloads.sci.hamiltonian.determinants import parse_determinant
from workloads.sci.solver.sectors import symmetries


def spectrum(hamiltonian, like=None):
    """All energies of the Hamiltonian's spin, or of any if it has none; with `like`, of that determinant's symmetry."""
    filling = hamiltonian.filling
    sector = None
    if like is not None:
        sector = _labels(hamiltonian, parse_determinant(like, filling).reshape(2, -1).sum(axis=0))
    energies = _in_projection(hamiltonian, filling.alpha, filling.beta, sector)
    if hamiltonian.spin is not None and filling.beta and filling.alpha < filling.orbitals:
        # A state of a higher spin is also in the next projection, with the same energy.
        for higher in _in_projection(hamiltonian, filling.alpha + 1, filling.beta - 1, sector):
            energies = np.delete(energies, abs(energies - higher).argmin())
    return energies


def _labels(hamiltonian, electrons):
    parities = symmetries(hamiltonian)
    return (electrons @ parities % 2) @ 2.0 ** np.arange(parities.shape[1])


@functools.cache
def _in_projection(hamiltonian, alpha, beta, sector):
    n, electrons = hamiltonian.filling.orbitals, (alpha, beta)
    up, down = (cistring.make_strings(range(n), count)[:, None] >> np.arange(n) & 1 for count in electrons)
    labels = _labels(hamiltonian, up[:, None] + down).ravel()
    integrals = hamiltonian.one_body, hamiltonian.two_body, n, electrons
    diagonal, energies = direct_spin1.make_hdiag(*integrals).ravel(), [[]]
    for label in np.unique(labels):
        if sector in (None, label):  # pspace takes the determinants of the lowest diagonal
            inside = labels == label
            _, block = direct_spin1.pspace(*integrals, np.where(inside, diagonal, 1e9), int(inside.sum()))
            energies.append(np.linalg.eigvalsh(block))
    return hamiltonian.core + np.sort(np.concatenate(energies))
