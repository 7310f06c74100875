"""Spatial configurations: the determinants that differ only in which of their open shells hold the β electrons.

S² exchanges the spins of two open shells, and so never leaves a configuration. A space of whole configurations is
spin-complete: the Hamiltonian within it commutes with S².
"""

from itertools import combinations

import numpy as np
from scipy.special import comb

from workloads.sci.hamiltonian.determinants import pack, unpack
from workloads.sci.hamiltonian.integrals import Filling


def configuration_sizes(occupations: np.ndarray) -> np.ndarray:
    """The number of determinants in the configuration of each row of occupations. They are floats, which hold any."""
    alpha, beta = np.split(occupations, 2, axis=-1)
    return np.rint(comb((alpha != beta).sum(axis=-1), (alpha < beta).sum(axis=-1)))


def configuration_keys(occupations: np.ndarray) -> np.ndarray:
    """A bit string for each row of occupations, which the determinants of one configuration share."""
    alpha, beta = np.split(occupations, 2, axis=1)
    return pack(np.hstack([alpha | beta, alpha & beta]))


def group_by_configuration(determinants: np.ndarray, filling: Filling) -> tuple[np.ndarray, np.ndarray]:
    """The occupations of one determinant of each configuration, and for each determinant the row of its own."""
    occupations = unpack(determinants, filling.qubits)
    _, first, groups = np.unique(configuration_keys(occupations), axis=0, return_index=True, return_inverse=True)
    return occupations[first], groups.ravel()


def is_spin_complete(determinants: np.ndarray, filling: Filling) -> bool:
    """Whether these distinct determinants are whole configurations."""
    return bool(configuration_sizes(group_by_configuration(determinants, filling)[0]).sum() == len(determinants))


def spin_complete(occupations: np.ndarray, filling: Filling) -> tuple[np.ndarray, np.ndarray]:
    """All determinants of the configurations of these rows of occupations, and the row that each comes from."""
    alpha, beta = np.split(occupations, 2, axis=1)
    closed_shells, is_open = pack(np.tile(alpha & beta, 2)), alpha != beta
    open_counts, one_electron = is_open.sum(axis=1), pack(np.eye(filling.qubits))
    determinants, origins = [], []
    for count in np.unique(open_counts).tolist():
        (rows,) = np.nonzero(open_counts == count)
        open_shells = np.nonzero(is_open[rows])[1].reshape(len(rows), count)
        beta_shells = np.array(list(combinations(range(count), (count - filling.alpha + filling.beta) // 2)))
        members = np.repeat(closed_shells[rows, None], len(beta_shells), axis=1)  # (rows, spin patterns, words)
        for shell in range(count):
            is_beta = (beta_shells == shell).any(axis=1)
            members |= one_electron[open_shells[:, shell, None] + filling.orbitals * is_beta]
        determinants.append(members.reshape(-1, filling.words))
        origins.append(np.repeat(rows, len(beta_shells)))
    return np.concatenate(determinants), np.concatenate(origins)
