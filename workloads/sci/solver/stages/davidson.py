"""The block Davidson method for the lowest eigenpairs, with a diagonal preconditioner and thick restarts."""

from collections.abc import Callable

import numpy as np

from workloads.sci.engines.memory import DAVIDSON_VECTORS, DAVIDSON_VECTORS_PER_STATE
from workloads.sci.hamiltonian.determinants import Array
from workloads.sci.solver.stages.matrix import SparseMatrix

_MAX_STEPS = 500
_SMALLEST_GAP = 0.02  # Hartree; it keeps the preconditioner positive and bounded
_DEPENDENT = 1e-8  # a direction of which a smaller part lies outside the basis adds only rounding errors


def lowest_eigenpairs(
    matrix: SparseMatrix, guesses: Array, tolerance: float, project: Callable[[Array], Array] = lambda vector: vector
) -> tuple[np.ndarray, Array]:
    """The lowest eigenvalues and their vectors in the range of `project`, a projector that commutes with the matrix.

    There is one for each row of `guesses`, unless the projected guesses span fewer dimensions. It stops when each
    residual's norm is below `tolerance`. The eigenvalues are Ritz values, and so are upper bounds, converged or not.
    """
    space, engine, count = matrix.space, matrix.space.engine, len(guesses)
    capacity = DAVIDSON_VECTORS + DAVIDSON_VECTORS_PER_STATE * (count - 1)
    basis, images = engine.zeros(capacity, guesses.shape[1]), engine.zeros(capacity, guesses.shape[1])
    subspace_matrix, size = np.zeros((capacity, capacity)), 0

    def orthogonalised(vector: Array) -> Array:
        return vector - engine.upload(space.dots(basis[:size], vector)) @ basis[:size] if size else vector

    energies, vectors, directions = np.zeros(0), guesses[:0], list(guesses)
    for _ in range(_MAX_STEPS):
        earlier_size = size
        for direction in directions:
            # One pass of Gram-Schmidt leaves rounding errors that would let the energy fall below the true one.
            new = orthogonalised(project(orthogonalised(direction)))
            norm = space.norm(new)
            if norm > _DEPENDENT:
                basis[size] = new / norm
                images[size] = matrix @ basis[size]
                size += 1
                subspace_matrix[size - 1, :size] = space.dots(basis[:size], images[size - 1])
        if size == earlier_size:
            break
        ritz_values, ritz_vectors = np.linalg.eigh(subspace_matrix[:size, :size])
        if count > 1:  # the hosts of a team could each choose another basis for degenerate states
            ritz_values, ritz_vectors = space.rank.gather((ritz_values, ritz_vectors))[0]
        energies, lowest = ritz_values[:count], engine.upload(ritz_vectors[:, :count].T)
        vectors, directions = lowest @ basis[:size], []
        for energy, vector, image in zip(energies.tolist(), vectors, lowest @ images[:size], strict=True):
            residual = image - energy * vector
            norm = space.norm(residual)
            if norm >= tolerance:
                directions.append(residual / (norm * (matrix.diagonal - energy).clip(min=_SMALLEST_GAP)))
        if directions and size + len(directions) > capacity:
            size = 2 * count + 1
            kept = engine.upload(ritz_vectors[:, :size].T)
            basis[:size], images[:size] = kept @ basis[: kept.shape[1]], kept @ images[: kept.shape[1]]
            subspace_matrix[:size, :size] = np.diag(ritz_values[:size])
    return energies, vectors
