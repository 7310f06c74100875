"""Which orbital of one Hamiltonian is which of a similar one, from the integrals alone.

Along a dissociation curve, orbitals that are sorted by energy or by occupation change places, and an FCIDUMP has no
overlaps to follow them by. Their exchange integrals change smoothly, and do not depend on their signs.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from workloads.sci.hamiltonian.integrals import Hamiltonian, pair_index

_ENERGY_WEIGHT = 0.2  # one-electron energies are larger than exchange integrals, and change more with the geometry
_LEAST_GAIN = 1e-9


def orbital_signature(hamiltonian: Hamiltonian) -> np.ndarray:
    """A symmetric matrix over the orbitals: the roots of (pq|pq), with the one-electron energies on its diagonal."""
    pair = pair_index(hamiltonian.filling.orbitals)
    energies = hamiltonian.one_body.diagonal()
    return np.sqrt(abs(hamiltonian.two_body[pair, pair])) + _ENERGY_WEIGHT * np.diag(energies - energies.mean())


def counterparts(signature: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """For each orbital of `signature`, the orbital of `earlier` that it is most like; each is taken once.

    It is a quadratic assignment problem, solved by pair exchanges from two starts. The order as it stands wins a tie.
    """
    profiles = (
        np.column_stack([one.diagonal(), np.sort(one - np.diag(one.diagonal()))]) for one in (signature, earlier)
    )
    starts = np.arange(len(signature)), linear_sum_assignment(cdist(*profiles, "sqeuclidean"))[1]
    kept, other = (_improved(signature, earlier, order) for order in starts)
    gain = np.vdot(signature, earlier[np.ix_(other, other)] - earlier[np.ix_(kept, kept)])
    return other if gain > _LEAST_GAIN else kept


def _improved(signature: np.ndarray, earlier: np.ndarray, order: np.ndarray) -> np.ndarray:
    """`order`, after all the exchanges of two orbitals that raise the inner product of the two signatures."""

    def contrasts(matrix: np.ndarray) -> np.ndarray:
        return matrix.diagonal()[:, None] + matrix.diagonal() - matrix - matrix.T

    while True:
        ordered = earlier[np.ix_(order, order)]
        gains = contrasts(signature) * contrasts(ordered) - 2 * contrasts(signature @ ordered)
        p, q = np.unravel_index(gains.argmax(), gains.shape)
        if not gains[p, q] > _LEAST_GAIN:
            return order
        order[[p, q]] = order[[q, p]]
