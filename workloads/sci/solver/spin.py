"""⟨S²⟩ of a wavefunction."""

import numpy as np

from workloads.sci.engines.interface import Engine
from workloads.sci.hamiltonian.determinants import Wavefunction, pack, scramble, unpack
from workloads.sci.hamiltonian.integrals import Filling

_ROWS_PER_DETERMINANT = 2


def spin_squared(engine: Engine, filling: Filling, wavefunction: Wavefunction) -> float:
    """S_z (S_z + 1) + |S₊ψ|²."""
    n, projection = filling.orbitals, (filling.alpha - filling.beta) / 2
    occupations = unpack(wavefunction.determinants, filling.qubits)
    parities = np.bitwise_xor.accumulate(occupations, axis=1)
    rows, orbitals = np.nonzero(occupations[:, n:] > occupations[:, :n])
    flips = pack(np.tile(np.eye(n), 2))
    raised = scramble(wavefunction.determinants[rows] ^ flips[orbitals])
    signs = 1.0 - 2 * (parities[rows, orbitals] ^ parities[rows, orbitals + n - 1])
    values, total = signs * wavefunction.coefficients[rows], projection * (projection + 1)
    # Equal keys fall in the same part, and a part fits the room that the selected space had.
    parts = 1 + len(rows) // (_ROWS_PER_DETERMINANT * len(wavefunction))
    homes = (raised[:, 0] >> 32) % parts
    for part in range(parts):
        _, sums = engine.compact(engine.upload(raised[homes == part]), engine.upload(values[homes == part]))
        total += float(sums @ sums)
    return total
