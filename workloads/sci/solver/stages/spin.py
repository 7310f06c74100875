"""Total spin: ⟨S²⟩ of a wavefunction, and the projector onto one spin.

The determinants all have S_z = M. There S² = M(M + 1) + S₋S₊, and S₋S₊ is zero on exactly the states of spin S = M.
"""

import numpy as np

from workloads.sci.engines.interface import Engine
from workloads.sci.engines.memory import Budget, Costs
from workloads.sci.engines.spill_buffer import SpillBuffer
from workloads.sci.hamiltonian.determinants import Array, Wavefunction, pack, to_sort_keys, unpack
from workloads.sci.hamiltonian.integrals import Filling
from workloads.sci.solver.stages.matrix import SelectedSpace, SparseMatrix

_ROWS_PER_DETERMINANT = 2


def spin_squared(engine: Engine, filling: Filling, wavefunction: Wavefunction) -> float:
    """⟨S²⟩, as M(M + 1) + |S₊ψ|²."""
    rows, raised, signs = ladder_terms(wavefunction.determinants, filling, raising=True)
    raised, projection = to_sort_keys(raised), (filling.alpha - filling.beta) / 2
    values, total = signs * wavefunction.coefficients[rows], projection * (projection + 1)
    # Equal keys fall in the same part, and a part fits the room that the selected space had.
    parts = 1 + len(rows) // (_ROWS_PER_DETERMINANT * len(wavefunction))
    part_of_key = (raised[:, 0] >> 32) % parts
    for part in range(parts):
        chosen = part_of_key == part
        _, sums = engine.sum_duplicates(engine.upload(raised[chosen]), engine.upload(values[chosen]))
        total += float(sums @ sums)
    return total


def ladder_terms(determinants: np.ndarray, filling: Filling, *, raising: bool) -> tuple[np.ndarray, ...]:
    """The terms of S₊ or S₋ on these determinants: each one's row among them, its new determinant and its sign."""
    n, occupations = filling.orbitals, unpack(determinants, filling.qubits)
    parities, alpha, beta = np.bitwise_xor.accumulate(occupations, axis=1), occupations[:, :n], occupations[:, n:]
    rows, orbitals = np.nonzero(beta > alpha if raising else alpha > beta)
    signs = 1.0 - 2 * (parities[rows, orbitals] ^ parities[rows, orbitals + n - 1])
    return rows, determinants[rows] ^ _spin_flips(filling)[orbitals], signs


class SpinMatrix(SparseMatrix):
    """S₋S₊ within a spin-complete space, built `batch` rows at a time.

    Its diagonal counts the open shells with a β electron. Elsewhere it exchanges the spins of the i-th and the j-th
    open shell, with the sign (-1)^(i + j).
    """

    def __init__(self, space: SelectedSpace, buffer: SpillBuffer, *, costs: Costs, batch: int, budget: Budget) -> None:
        super().__init__(space, buffer)
        engine, xp, filling = space.engine, space.engine.xp, costs.filling
        n, twice_spin = filling.orbitals, filling.alpha - filling.beta
        alpha, beta = np.split(unpack(space.on_host[space.rows], filling.qubits), 2, axis=1)
        beta_shells = (alpha < beta).sum(axis=1)
        self.diagonal += engine.upload(beta_shells)
        offsets = np.concatenate([[0], np.cumsum(beta_shells * (beta_shells + twice_spin))])
        bounds = [(start, min(start + batch, len(alpha))) for start in range(0, len(alpha), batch)]
        largest = max((int(offsets[end] - offsets[start]) for start, end in bounds), default=0)
        budget.admit("energy_batch", batch, max(space.rank.gather(largest)), 2 * costs.located_coupling)
        # With k open β shells, the spins up to M + k occur. These are their eigenvalues of S₋S₊, the highest first.
        most = max(space.rank.gather(int(beta_shells.max(initial=0))))
        self._unwanted = [k * (k + twice_spin + 1) for k in range(most, 0, -1)]

        flips = engine.upload(_spin_flips(filling))
        for start, end in bounds:
            up, down = engine.upload(alpha[start:end]), engine.upload(beta[start:end])
            odd = (up != down).cumsum(1) & 1
            rows, p, q = xp.where((up > down).reshape(-1, n, 1) & (up < down).reshape(-1, 1, n))
            sources = engine.take(space.own_determinants[start:end], rows)
            targets = sources ^ engine.take(flips, p) ^ engine.take(flips, q)
            signs = xp.asarray(1 - 2 * (odd[rows, p] ^ odd[rows, q]), dtype=xp.float64)
            self.add_block(slice(start, end), engine.upload(offsets[start : end + 1] - offsets[start]), targets, signs)

    def project(self, vector: Array) -> Array:
        """The part of `vector` with spin S = M, by Löwdin's projector: one factor removes each higher spin."""
        for eigenvalue in self._unwanted:
            vector = vector - (self @ vector) / eigenvalue
        return vector


def _spin_flips(filling: Filling) -> np.ndarray:
    """Row p is the bit string that reverses the spin of an open shell p, under exclusive or."""
    return pack(np.tile(np.eye(filling.orbitals), 2))
