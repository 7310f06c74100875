"""Davidson's method for the lowest eigenpair, with a diagonal preconditioner and thick restarts."""

from collections.abc import Callable

import numpy as np

from workloads.sci.engines.memory import DAVIDSON_VECTORS
from workloads.sci.hamiltonian.determinants import Array
from workloads.sci.solver.matrix import SparseMatrix

_MAX_STEPS = 500
_SMALLEST_GAP = 0.02  # Hartree; it keeps the preconditioner positive and bounded
_RESTART_VECTORS = 3  # the Ritz vectors that a restart keeps


def lowest_eigenpair(
    matrix: SparseMatrix, guess: Array, tolerance: float, project: Callable[[Array], Array] = lambda vector: vector
) -> tuple[float, Array]:
    """The lowest eigenvalue and its vector in the range of `project`, a projector that commutes with the matrix.

    It stops when the residual's norm is below `tolerance`. The eigenvalue is a Rayleigh quotient, converged or not.
    """
    space, engine = matrix.space, matrix.space.engine
    basis, images = engine.zeros(DAVIDSON_VECTORS, len(guess)), engine.zeros(DAVIDSON_VECTORS, len(guess))
    subspace_matrix = np.zeros((DAVIDSON_VECTORS, DAVIDSON_VECTORS))
    size, direction = 0, project(guess)

    def orthogonalised(vector: Array) -> Array:
        return vector - engine.upload(space.dots(basis[:size], vector)) @ basis[:size]

    for _ in range(_MAX_STEPS):
        direction = direction / space.norm(direction)
        basis[size], images[size] = direction, matrix @ direction
        size += 1
        subspace_matrix[size - 1, :size] = space.dots(basis[:size], images[size - 1])
        ritz_values, ritz_vectors = np.linalg.eigh(subspace_matrix[:size, :size])
        energy, lowest = float(ritz_values[0]), engine.upload(ritz_vectors[:, 0])
        vector = lowest @ basis[:size]
        residual = lowest @ images[:size] - energy * vector
        if space.norm(residual) < tolerance:
            break
        if size == DAVIDSON_VECTORS:
            size = _RESTART_VECTORS
            kept = engine.upload(ritz_vectors[:, :size].T)
            basis[:size], images[:size] = kept @ basis, kept @ images
            subspace_matrix[:size, :size] = np.diag(ritz_values[:size])
        direction = residual / (matrix.diagonal - energy).clip(min=_SMALLEST_GAP)
        # One pass of Gram-Schmidt leaves rounding errors that would let the energy fall below the true one.
        direction = orthogonalised(project(orthogonalised(direction)))
    return energy, vector
