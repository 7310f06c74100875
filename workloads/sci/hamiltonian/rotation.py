"""Rotations of the orbitals: the one that diagonalises a density matrix, and the integrals after it."""

from dataclasses import replace

import numpy as np

from workloads.sci.hamiltonian.integrals import Hamiltonian, pair_index

_TIE_BREAK = 1e-10  # electrons; it leaves orbitals of equal occupation as they were
_CHUNK = 2**20  # integrals that are unpacked at a time


def natural_rotation(density: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The eigenvectors of `density` as columns. Only orbitals with equal rows of `labels` are mixed.

    Each takes the place and the sign of the old orbital that it is most like. So every place keeps its symmetry, and
    after a small rotation a determinant is still almost itself.
    """
    from scipy.optimize import linear_sum_assignment

    rotation, density = np.zeros(density.shape), density - np.diag(_TIE_BREAK * np.arange(len(density)))
    for label in np.unique(labels, axis=0):
        (members,) = np.nonzero((labels == label).all(axis=1))
        block = np.ix_(members, members)
        vectors = np.linalg.eigh(density[block])[1]
        vectors = vectors[:, linear_sum_assignment(vectors**2, maximize=True)[1]]
        rotation[block] = vectors * np.where(vectors.diagonal() < 0, -1, 1)
    return rotation


def self_overlap(rotation: np.ndarray, occupation: np.ndarray) -> float:
    """|⟨D|D'⟩|, where D has this `occupation` in the old orbitals and D' has it in the new ones."""
    alpha, beta = (np.linalg.det(rotation[np.ix_(filled, filled)]) for filled in occupation.reshape(2, -1) > 0)
    return float(abs(alpha * beta))


def rotated(hamiltonian: Hamiltonian, rotation: np.ndarray | None) -> Hamiltonian:
    """The Hamiltonian in the orbitals that are the columns of `rotation`. None changes nothing."""
    if rotation is None:
        return hamiltonian
    n = len(rotation)
    pair, (p, q), two_body = pair_index(n), np.tril_indices(n), hamiltonian.two_body.copy()
    step = max(1, _CHUNK // n**2)
    for side in (two_body, two_body.T):  # the right pair of indices, and then the left
        for start in range(0, len(side), step):
            rows = side[start : start + step]
            rows[:] = (rotation.T @ rows[:, pair] @ rotation)[:, p, q]
    one_body = rotation.T @ hamiltonian.one_body @ rotation
    return replace(hamiltonian, one_body=one_body, two_body=two_body, rotation=rotation, leading=None)
