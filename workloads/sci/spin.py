"""⟨S²⟩ of a wavefunction."""

import numpy as np

from workloads.sci.determinants import Wavefunction, pack, scramble, unpack
from workloads.sci.engine import Engine
from workloads.sci.hamiltonian import Filling


def spin_squared(engine: Engine, filling: Filling, wavefunction: Wavefunction) -> float:
    """S_z (S_z + 1) + |S₊ψ|²."""
    n, projection = filling.orbitals, (filling.alpha - filling.beta) / 2
    occupations = unpack(wavefunction.determinants, filling.qubits)
    parities = np.bitwise_xor.accumulate(occupations, axis=1)
    rows, orbitals = np.nonzero(occupations[:, n:] > occupations[:, :n])
    flips = pack(np.tile(np.eye(n), 2))
    raised = scramble(wavefunction.determinants[rows] ^ flips[orbitals])
    signs = 1.0 - 2 * (parities[rows, orbitals] ^ parities[rows, orbitals + n - 1])
    _, sums = engine.compact(engine.upload(raised), engine.upload(signs * wavefunction.coefficients[rows]))
    return projection * (projection + 1) + float(sums @ sums)
