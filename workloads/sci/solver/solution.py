"""What a finished solve hands back."""

from dataclasses import dataclass

import numpy as np

from workloads.sci.hamiltonian.determinants import unpack
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.problem import SolveOptions
from workloads.sci.solver.pipeline import Pipeline
from workloads.sci.solver.sectors import sector_name
from workloads.sci.solver.spin import spin_squared
from workloads.sci.solver.state import Round, SolverState

SPIN_TOLERANCE = 2e-3  # by which ⟨S²⟩ may exceed S(S + 1) in a result
_SECOND_ORDER_SCREENING = 1e-8


@dataclass(frozen=True)
class Solution:
    """The lowest wavefunction that a solve found. Energies are in Hartree.

    Attributes:
        energy: The variational energy, with that of the core.
        second_order: The Epstein-Nesbet correction to add to it, or None unless it was asked for.
        spin_squared: ⟨S²⟩.
        sector: Words for the symmetry sector, with the determinant that the solve started from.
        occupations: Zeros and ones of shape (determinants, 2, orbitals), α before β, by falling weight.
        coefficients: The normalised coefficient of each of those determinants.
        rounds: What each round did.
        rotation: Column k is orbital k of `occupations`, in the given orbitals. It is the identity unless
            orbital_basis = "natural" was asked for.
    """

    energy: float
    second_order: float | None
    spin_squared: float
    sector: str
    occupations: np.ndarray
    coefficients: np.ndarray
    rounds: tuple[Round, ...]
    rotation: np.ndarray

    @property
    def determinants(self) -> int:
        """The size of the selected space."""
        return len(self.coefficients)

    def __repr__(self) -> str:
        return (
            f"Solution(energy={self.energy:.8f}, determinants={self.determinants}, "
            f"spin_squared={self.spin_squared:.4f}, sector={self.sector!r})"
        )


def spin_warnings(hamiltonian: Hamiltonian, solution: Solution) -> list[str]:
    """A warning if ⟨S²⟩ is not that of the spin that was asked for or, where none was, of the projection."""
    filling = hamiltonian.filling
    if solution.spin_squared - filling.least_spin_squared <= SPIN_TOLERANCE:
        return []
    spin = abs(filling.alpha - filling.beta)
    cure = "one round does not restore it"
    if hamiltonian.spin is None:
        cure = "MS2 fixes only the projection, so give spin (2S) to solve for one total spin"
    return [
        f"the solution has ⟨S²⟩ = {solution.spin_squared:.3f}, where spin = {spin} would have "
        f"{filling.least_spin_squared:g}; {cure}"
    ]


def conclude(pipeline: Pipeline, options: SolveOptions, state: SolverState) -> Solution:
    """The solution that a finished state holds. All ranks call it together."""
    best, filling = state.best, pipeline.hamiltonian.filling
    rotation = pipeline.hamiltonian.rotation
    order = np.argsort(-abs(best.coefficients), kind="stable")
    return Solution(
        energy=best.energy,
        second_order=pipeline.second_order(best, _SECOND_ORDER_SCREENING) if options.second_order else None,
        spin_squared=spin_squared(pipeline.engine, filling, best),
        sector=sector_name(pipeline.hamiltonian, state.start),
        occupations=unpack(best.determinants[order], filling.qubits).reshape(len(best), 2, -1),
        coefficients=best.coefficients[order] * np.sign(best.coefficients[order[0]]),
        rounds=state.rounds,
        rotation=np.eye(filling.orbitals) if rotation is None else rotation,
    )
