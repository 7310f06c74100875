"""One state as determinants of its own orbitals, and what it is in PySCF's orbitals and spin projection."""

import math
from dataclasses import dataclass, replace

import numpy as np
from pyscf.fci.cistring import gen_occslst
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from workloads.errors import BadInput
from workloads.sci.density import density_matrix
from workloads.sci.hamiltonian.determinants import pack, unpack
from workloads.sci.hamiltonian.integrals import Filling
from workloads.sci.solver.stages.spin import ladder_terms

_MAX_DENSE = 2**31  # coefficients, which take 16 GiB
_ALL_STRINGS = 1000  # of one spin: up to so many, a search for large coefficients covers the whole space
_SEARCHED_DETERMINANTS = 100  # beyond that, it covers the strings of so many of the heaviest determinants


@dataclass(frozen=True)
class SparseState:
    """A normalised wavefunction.

    Attributes:
        occupations: Zeros and ones of shape (determinants, 2, orbitals).
        coefficients: Of those determinants.
        rotation: Its columns are the orbitals of `occupations`, in PySCF's active orbitals.
        lowering: How many of the α electrons are β ones to PySCF. A given total spin is solved for in its highest
            projection, and PySCF may have asked for another.
    """

    occupations: np.ndarray
    coefficients: np.ndarray
    rotation: np.ndarray
    lowering: int = 0

    @classmethod
    def from_dense(cls, vector: np.ndarray, filling: Filling) -> "SparseState":
        """The state that PySCF's own solvers hold as `vector`."""
        if vector.size != filling.determinants or vector.dtype.kind != "f":
            raise BadInput(f"the CI vector is neither FCISolver's, nor {filling.determinants:,} real coefficients")
        alpha, beta = _all_strings(filling)
        rows, columns = np.nonzero(matrix := vector.reshape(len(alpha), len(beta)))
        return cls(np.stack([alpha[rows], beta[columns]], axis=1), matrix[rows, columns], np.eye(filling.orbitals))

    @property
    def filling(self) -> Filling:
        """The electrons of each spin, in PySCF's projection."""
        alpha, beta = self.occupations[0].sum(axis=1).tolist()
        return Filling(len(self.rotation), alpha - self.lowering, beta + self.lowering)

    @property
    def spin_squared(self) -> float:
        """⟨S²⟩, as M(M - 1) + |S₋ψ|²."""
        alpha, beta = self.occupations[0].sum(axis=1).tolist()
        projection, (_, lowered) = (alpha - beta) / 2, self._lowered()
        return max(0.0, projection * (projection - 1) + float(lowered @ lowered))

    def in_projection(self) -> "SparseState":
        """The same state with no `lowering` left to do, by applying S₋ so often."""
        if not self.lowering:
            return self
        occupations, lowered = self._lowered()
        return SparseState(
            occupations, lowered / np.linalg.norm(lowered), self.rotation, self.lowering - 1
        ).in_projection()

    def in_new_orbitals(self, rotation: np.ndarray) -> "SparseState":
        """The same state, once PySCF has replaced its active orbitals by the columns of `rotation`."""
        return replace(self, rotation=rotation.T @ self.rotation)

    def density_matrix(self, particles: int, bra: "SparseState | None" = None, *, by_spin: bool) -> np.ndarray:
        """The one- or two-particle matrix in PySCF's orbitals: its spin blocks, or their sum.

        With `bra`, another state over the same determinants, it is the transition matrix.
        """
        if bra and not (
            bra.lowering == self.lowering
            and np.array_equal(bra.occupations, self.occupations)
            and np.array_equal(bra.rotation, self.rotation)
        ):
            raise BadInput(
                "a transition density matrix needs two roots of one solve, in the same orbitals; "
                "for others, give each one's dense() to pyscf.fci.direct_spin1"
            )
        # The sum over the spins is the same in every projection.
        ket, bra = (self.in_projection(), bra and bra.in_projection()) if by_spin else (self, bra)
        other = bra.coefficients if bra else None
        return density_matrix(ket.occupations, ket.coefficients, self.rotation, particles, by_spin=by_spin, bra=other)

    def dense(self) -> np.ndarray:
        """The coefficients of all determinants of PySCF's orbitals, as its matrix over the α and the β strings."""
        if (size := self.filling.determinants) > _MAX_DENSE:
            raise BadInput(f"a dense CI vector would have {size:.2g} coefficients; use the density matrices instead")
        return self.in_projection()._on_strings(*_all_strings(self.filling))

    def leading(self, count: int) -> np.ndarray:
        """The occupations of the `count` heaviest determinants, with each orbital taken as the nearest of PySCF's."""
        _, nearest = linear_sum_assignment(self.rotation**2, maximize=True)
        return self.occupations[np.argsort(-abs(self.coefficients))[:count]][:, :, nearest]

    def heaviest(self, tolerance: float) -> list[tuple[float, np.ndarray, np.ndarray]]:
        """Coefficients above `tolerance` in PySCF's orbitals, or else the largest, with their α and β orbitals."""
        state, filling = self.in_projection(), self.filling
        if max(math.comb(filling.orbitals, count) for count in (filling.alpha, filling.beta)) <= _ALL_STRINGS:
            alpha, beta = _all_strings(filling)
        else:
            leading = state.leading(max(_SEARCHED_DETERMINANTS, int((abs(state.coefficients) > tolerance).sum())))
            alpha, beta = (np.unique(leading[:, spin], axis=0) for spin in (0, 1))
        matrix = state._on_strings(alpha, beta)
        rows, columns = np.nonzero((abs(matrix) > tolerance) | (abs(matrix) == abs(matrix).max()))
        found = zip(matrix[rows, columns].tolist(), alpha[rows], beta[columns], strict=True)
        return [(value, np.flatnonzero(up), np.flatnonzero(down)) for value, up, down in found]

    def _lowered(self) -> tuple[np.ndarray, np.ndarray]:
        """The occupations and the coefficients of S₋ψ."""
        n = len(self.rotation)
        rows, flipped, signs = ladder_terms(pack(self.occupations.reshape(-1, 2 * n)), self.filling, raising=False)
        determinants, places = np.unique(flipped, axis=0, return_inverse=True)
        sums = np.bincount(places.ravel(), signs * self.coefficients[rows])
        return unpack(determinants, 2 * n).reshape(-1, 2, n), sums

    def _on_strings(self, alpha: np.ndarray, beta: np.ndarray) -> np.ndarray:
        """The coefficient of each product of these strings of PySCF's orbitals."""
        overlaps, places = [], []
        for spin, strings in enumerate((alpha, beta)):
            own, place = np.unique(self.occupations[:, spin], axis=0, return_inverse=True)
            columns = np.nonzero(own)[1].reshape(len(own), -1)
            # The overlap of two strings is a minor of the rotation.
            minors = (self.rotation[string > 0][:, columns].swapaxes(0, 1) for string in strings)
            overlaps.append(np.array([np.linalg.det(each) for each in minors]))
            places.append(place.ravel())
        return overlaps[0] @ (csr_array((self.coefficients, tuple(places))) @ overlaps[1].T)


def _all_strings(filling: Filling) -> list[np.ndarray]:
    """The occupations of every α string and of every β string, in PySCF's order."""
    unit = np.eye(filling.orbitals, dtype=np.uint8)
    occupied = (np.asarray(gen_occslst(range(filling.orbitals), count)) for count in (filling.alpha, filling.beta))
    return [unit[orbitals].sum(axis=1, dtype=np.uint8) for orbitals in occupied]
