"""The Slater-Condon rules and density matrices, plainly: the specification of the kernels.

Here a determinant is a tuple of its occupied spin orbitals, in ascending order.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, permutations

import numpy as np

from workloads.sci.hamiltonian.integrals import Hamiltonian, pair_index

Occupied = tuple[int, ...]


class SlaterCondon:
    """Matrix elements of one Hamiltonian between determinants."""

    def __init__(self, hamiltonian: Hamiltonian) -> None:
        self._hamiltonian = hamiltonian
        self._orbitals = hamiltonian.filling.orbitals
        self._pair = pair_index(self._orbitals)

    def element(self, bra: Occupied, ket: Occupied) -> float:
        """⟨bra|H|ket⟩."""
        holes, particles = sorted(set(ket) - set(bra)), sorted(set(bra) - set(ket))
        # Moving the differing operators to the front of both strings lines the rest up.
        sign = (-1) ** (sum(map(ket.index, holes)) + sum(map(bra.index, particles)))
        if not holes:
            one_body = sum(self._one_body(i, i) for i in ket)
            return self._hamiltonian.core + one_body + sum(self._two_body(i, j, i, j) for i, j in combinations(ket, 2))
        if len(holes) == 1:
            (i,), (a,) = holes, particles
            return sign * (self._one_body(a, i) + sum(self._two_body(a, j, i, j) for j in ket))
        return sign * self._two_body(*particles, *holes) if len(holes) == 2 else 0.0

    def excitations(self, source: Occupied) -> Iterator[Occupied]:
        """Every single and double excitation that keeps the number of α electrons."""
        empty = [x for x in range(2 * self._orbitals) if x not in source]
        for rank in (1, 2):
            for holes in combinations(source, rank):
                for particles in combinations(empty, rank):
                    if sum(x < self._orbitals for x in holes) == sum(x < self._orbitals for x in particles):
                        yield tuple(sorted({*source, *particles} - {*holes}))

    def couplings(self, source: Occupied, cutoff: float) -> dict[Occupied, float]:
        """The other determinants whose matrix element with `source` exceeds `cutoff` in magnitude."""
        elements = ((target, self.element(target, source)) for target in self.excitations(source))
        return {target: element for target, element in elements if abs(element) > cutoff}

    def matrix(self, space: Sequence[Occupied]) -> np.ndarray:
        return np.array([[self.element(bra, ket) for ket in space] for bra in space])

    def _one_body(self, p: int, q: int) -> float:
        n = self._orbitals
        return self._hamiltonian.one_body[p % n, q % n] if p // n == q // n else 0.0

    def _two_body(self, p: int, q: int, r: int, s: int) -> float:
        """⟨pq‖rs⟩."""
        return self._coulomb(p, r, q, s) - self._coulomb(p, s, q, r)

    def _coulomb(self, p: int, q: int, r: int, s: int) -> float:
        """(pq|rs)."""
        n = self._orbitals
        if p // n != q // n or r // n != s // n:
            return 0.0
        return self._hamiltonian.two_body[self._pair[p % n, q % n], self._pair[r % n, s % n]]


def density_matrices(
    orbitals: int, bra: Mapping[Occupied, float], ket: Mapping[Occupied, float]
) -> tuple[np.ndarray, np.ndarray]:
    """⟨bra|q† p|ket⟩ for α and β, and ⟨bra|p† r† s q|ket⟩ for αα, αβ and ββ, each indexed as [spins, p, q, …]."""
    one, two = np.zeros((2, *[orbitals] * 2)), np.zeros((3, *[orbitals] * 4))
    for left, a in bra.items():
        for right, b in ket.items():
            for rank, matrices in ((1, one), (2, two)):
                for created, rest, left_sign in _annihilations(left, rank):
                    for destroyed, same_rest, right_sign in _annihilations(right, rank):
                        spins = [x // orbitals for x in created]
                        if rest == same_rest and spins == sorted(spins) == [x // orbitals for x in destroyed]:
                            index = [x % orbitals for pair in zip(created, destroyed, strict=True) for x in pair]
                            matrices[sum(spins), *index] += left_sign * right_sign * a * b
    return one.swapaxes(1, 2), two


def _annihilations(determinant: Occupied, rank: int) -> Iterator[tuple[Occupied, Occupied, int]]:
    """Each way to take `rank` electrons out in turn: their spin orbitals, the determinant left, and its sign."""
    for taken in permutations(determinant, rank):
        rest, sign = list(determinant), 1
        for x in taken:
            sign *= (-1) ** rest.index(x)
            rest.remove(x)
        yield taken, tuple(rest), sign
