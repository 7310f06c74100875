"""The excitation tables that the generation kernels read.

As in heat-bath CI, the doubles of each pair of electrons are sorted by falling magnitude, so that a kernel stops at
the first one below its cutoff.
"""

from typing import NamedTuple

import numpy as np

from workloads.sci.hamiltonian.determinants import Array
from workloads.sci.hamiltonian.integrals import Hamiltonian, pair_index

NEGLIGIBLE = 1e-10  # Hartree: a smaller matrix element is a zero that the integral program rounded


class ExcitationTables(NamedTuple):
    """Excitations from spin orbitals i (and j > i) to a (and b > a), without those whose integrals vanish.

    Let s[x] be -1 where the source has an odd number of electrons below x. A matrix element is the table's value times
    s of each orbital involved: the rest of the fermionic sign depends on no source, and is in the value already.
    """

    single_rows: Array  # (qubits + 1,) int64: the singles from i are the entries from [i] to [i + 1]
    single_targets: Array  # (singles,) uint8: a
    single_values: Array  # (singles,) the one-electron part
    single_fields: Array  # (singles, qubits): what each electron of the source adds to it
    double_rows: Array  # (qubits² + 1,) int64: row i * qubits + j, its entries by falling magnitude
    double_targets: Array  # (doubles, 2) uint8: a, b
    double_values: Array  # (doubles,)


def excitation_tables(hamiltonian: Hamiltonian) -> ExcitationTables:
    """The tables of this Hamiltonian, as NumPy arrays."""
    return ExcitationTables(*_singles(hamiltonian), *_doubles(hamiltonian))


def building_bytes(hamiltonian: Hamiltonian, kind: str) -> int:
    """About the most that a device of this `kind` holds while its tables are made."""
    # A packed integral stands for four of the α-β table, and for up to two of the same-spin ones.
    entries = 6 * sum(int((abs(row) > NEGLIGIBLE).sum()) for row in hamiltonian.two_body)
    return entries * (10 if kind == "gpu" else max(20, 10 + hamiltonian.filling.qubits // 8))


def _singles(hamiltonian: Hamiltonian) -> tuple[np.ndarray, ...]:
    n = hamiltonian.filling.orbitals
    pair = pair_index(n)
    coulomb = hamiltonian.two_body[pair[:, :, None], pair.diagonal()]  # (ia|kk)
    same_spin = coulomb - hamiltonian.two_body[pair[:, None, :], pair[None, :, :]]  # less (ik|ak)
    bound = abs(hamiltonian.one_body) + abs(coulomb).sum(axis=2) + abs(same_spin).sum(axis=2)
    i, a = np.nonzero((bound > NEGLIGIBLE) & ~np.eye(n, dtype=bool))
    sign = np.where(i < a, -1.0, 1.0)
    same, other = sign[:, None] * same_spin[i, a], sign[:, None] * coulomb[i, a]
    return (
        np.searchsorted(np.concatenate([i, i + n]), np.arange(2 * n + 1)),
        np.concatenate([a, a + n]).astype(np.uint8),
        np.tile(sign * hamiltonian.one_body[i, a], 2),
        np.block([[same, other], [other, same]]),
    )


def _doubles(hamiltonian: Hamiltonian) -> tuple[np.ndarray, ...]:
    n = hamiltonian.filling.orbitals
    pair = pair_index(n)
    lengths = np.zeros((2 * n, 2 * n), dtype=np.int64)
    alpha_rows, beta_rows = [], []
    for i in range(n):
        direct = hamiltonian.two_body[pair[i]][:, pair].transpose(1, 0, 2)  # [j, a, b] = (ia|jb)
        same = np.triu(direct - direct.transpose(0, 2, 1), 1)
        same[: i + 1] = 0
        lengths[i, :n], targets, values = _rows(same, i, 0)
        lengths[i, n:], mixed_targets, mixed_values = _rows(direct, i, n)
        lengths[n + i, n:] = lengths[i, :n]
        alpha_rows += [(targets, values), (mixed_targets, mixed_values)]
        beta_rows.append((targets + np.uint8(n), values))
    all_targets, all_values = zip(*alpha_rows, *beta_rows, strict=True)
    return np.concatenate([[0], lengths.cumsum()]), np.concatenate(all_targets), np.concatenate(all_values)


def _rows(integrals: np.ndarray, i: int, shift: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lengths, targets and values of the rows (i, j + shift), from ⟨a, b + shift‖i, j + shift⟩ at [j, a, b]."""
    j, a, b = np.nonzero(abs(integrals) > NEGLIGIBLE)
    values = integrals[j, a, b]
    j, b = j + shift, b + shift
    values = np.where((a > i) ^ (a > j) ^ (b > i) ^ (b > j), values, -values)
    order = np.lexsort((-abs(values), j))
    order = order[((a != i) & (a != j) & (b != i) & (b != j))[order]]
    lengths = np.bincount(j[order] - shift, minlength=len(integrals))
    return lengths, np.stack([a, b], axis=1).astype(np.uint8)[order], values[order]
