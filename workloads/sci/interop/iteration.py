"""One call of the solver within CASSCF: which determinants to keep from the last call, and when to choose others.

A space that is selected anew at every call makes the energy jump, and the orbitals never settle. So the last space is
always diagonalised first, and another replaces it only if it is lower. None is tried once the energy has nearly stopped
changing, and from then on the energy is a smooth function of the orbitals.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workloads.contract import fingerprint
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.hamiltonian.rotation import rotated
from workloads.sci.interop.ci_vector import CIVector, History
from workloads.sci.interop.sparse_state import SparseState
from workloads.sci.solver.solution import Solution
from workloads.sci.solver.starts import Continuation

_CORRECTIONS = ("second_order", "extrapolate")  # options that cost a pass over all candidates and choose nothing

# All in Hartree.
_NEW_INTEGRALS = 0.1  # so large a change in their signature outdates the natural orbitals and the choice of sector
_NEW_ENERGY = 1e-4  # so large a change since the last selection is worth another
_LOWER = 1e-8  # another space must gain so much, or a degenerate state could replace its partner


@dataclass(frozen=True)
class Iteration:
    """The solves of one Hamiltonian.

    Attributes:
        solve: The library's function.
        hamiltonian: In PySCF's orbitals and spin projection.
        max_determinants: The size of the selected space.
        options: Further keywords of `solve`.
    """

    solve: Callable[..., Solution]
    hamiltonian: Hamiltonian
    max_determinants: int
    options: Mapping[str, Any]

    def run(self, last: Sequence[CIVector], *, reselect: bool) -> tuple[Solution, list[CIVector]]:
        """The roots, from the `last` ones if those answer the same question. Without `reselect`, their space stays."""
        solution, vectors = self._lowest(last, reselect=reselect)
        corrections = {name: self.options[name] for name in _CORRECTIONS if self.options.get(name)}
        if corrections and reselect:
            corrected = self._continued(self._states(solution), frozen=True, **corrections)
            solution = replace(corrected, rounds=solution.rounds)
        return solution, vectors

    def _lowest(self, last: Sequence[CIVector], *, reselect: bool) -> tuple[Solution, list[CIVector]]:
        if len(last) != self.options["states"] or any(each.history.question != self._question for each in last):
            fresh = self._afresh()
            return self._result(fresh, self._signature(fresh))
        history, states = last[0].history, [each.state for each in last]
        kept = self._continued(states, frozen=True)
        if not reselect:
            return self._result(kept, history.signature, history.energy)
        if abs(self._signature(kept) - history.signature).max() > _NEW_INTEGRALS:
            best = _lower(kept, self._afresh())
            return self._result(best, self._signature(best))
        # With room for the whole space, a symmetry that the orbitals have since lost must not leave a part of it out.
        has_room = kept.determinants < self._full_size <= self.max_determinants
        if has_room or abs(kept.energies.mean() - history.energy) > _NEW_ENERGY:
            reselected = self._continued(self._states(kept), frozen=False)
            return self._result(_lower(kept, reselected), history.signature)
        return self._result(kept, history.signature, history.energy)

    @property
    def _full_size(self) -> int:
        return self.hamiltonian.filling.with_spin(self.options.get("spin")).determinants

    @property
    def _question(self) -> bytes:
        hamiltonian, options = self.hamiltonian, self.options
        sector = options["start"] if isinstance(options.get("start"), str) else None
        asked = [options.get(key) for key in ("states", "spin", "orbital_basis")]
        problem = (hamiltonian.filling, hamiltonian.irreps, hamiltonian.irrep, self.max_determinants, sector, *asked)
        return fingerprint(repr(problem)).encode()

    @property
    def _search_options(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name not in _CORRECTIONS}

    def _afresh(self) -> Solution:
        basis = "given" if self._full_size <= self.max_determinants else "natural"
        return self.solve(self.hamiltonian, self.max_determinants, **{"orbital_basis": basis, **self._search_options})

    def _continued(self, states: Sequence[SparseState], *, frozen: bool, **corrections: Any) -> Solution:
        first = states[0]
        coefficients = np.array([state.coefficients for state in states])
        start = Continuation(first.occupations, coefficients)
        options = {**self._search_options, **corrections, "orbital_basis": "given", "start": start}
        if frozen:
            options["final_rounds"] = 0
        size = len(first.coefficients) if frozen else self.max_determinants
        return self.solve(rotated(self.hamiltonian, first.rotation), size, **options)

    def _signature(self, solution: Solution) -> np.ndarray:
        """Sums of the integrals in the solution's orbitals. They change with any orbital's shape, place or sign."""
        own = rotated(self.hamiltonian, solution.rotation)
        return np.concatenate([own.one_body.ravel(), own.two_body @ np.sin(np.arange(1, 1 + len(own.two_body)) ** 2)])

    def _states(self, solution: Solution) -> list[SparseState]:
        lowering = int(solution.occupations[0, 0].sum()) - self.hamiltonian.filling.alpha
        return [
            SparseState(solution.occupations, each, solution.rotation, lowering) for each in solution.state_coefficients
        ]

    def _result(
        self, solution: Solution, signature: np.ndarray, selected_at: float | None = None
    ) -> tuple[Solution, list[CIVector]]:
        energy = float(solution.energies.mean()) if selected_at is None else selected_at
        history = History(self._question, signature, energy)
        return solution, [CIVector.of(state, history) for state in self._states(solution)]


def _lower(kept: Solution, other: Solution) -> Solution:
    return other if other.energies.mean() < kept.energies.mean() - _LOWER else kept
