"""The lowest eigenpair of a matrix whose rows are spread over the ranks."""

import numpy as np

from workloads.sci.engines.memory import DAVIDSON_VECTORS
from workloads.sci.hamiltonian.determinants import Array
from workloads.sci.solver.matrix import Matrix

_MAX_STEPS = 500
_SMALLEST_GAP = 0.02  # Hartree; it keeps the preconditioner positive and bounded
_KEPT = 3  # Ritz vectors, at a restart


def lowest(matrix: Matrix, guess: Array, tolerance: float) -> tuple[float, Array]:
    """Stops when the residual's norm is below `tolerance`. The energy is a Rayleigh quotient, converged or not."""
    engine = matrix.engine
    basis, images = engine.zeros(DAVIDSON_VECTORS, len(guess)), engine.zeros(DAVIDSON_VECTORS, len(guess))
    projected = np.zeros((DAVIDSON_VECTORS, DAVIDSON_VECTORS))
    size, direction = 0, guess / _norm(matrix, guess)
    for _ in range(_MAX_STEPS):
        basis[size], images[size] = direction, matrix @ direction
        size += 1
        projected[size - 1, :size] = matrix.dots(basis[:size], images[size - 1])
        energies, mixes = np.linalg.eigh(projected[:size, :size])
        energy, mix = float(energies[0]), engine.upload(mixes[:, 0])
        vector = mix @ basis[:size]
        residual = mix @ images[:size] - energy * vector
        if _norm(matrix, residual) < tolerance:
            break
        if size == DAVIDSON_VECTORS:
            kept, size = engine.upload(mixes[:, :_KEPT].T), _KEPT
            basis[:size], images[:size] = kept @ basis, kept @ images
            projected[:size, :size] = np.diag(energies[:size])
        direction = residual / (matrix.diagonal - energy).clip(min=_SMALLEST_GAP)
        for _ in range(2):  # once leaves rounding errors that would let the energy fall below the true one
            direction -= engine.upload(matrix.dots(basis[:size], direction)) @ basis[:size]
        direction /= _norm(matrix, direction)
    return energy, vector


def _norm(matrix: Matrix, vector: Array) -> float:
    return float(matrix.dots(vector[None], vector)[0]) ** 0.5
