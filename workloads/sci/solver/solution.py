"""What a finished solve hands back."""

from dataclasses import dataclass

import numpy as np

from workloads.errors import BadInput
from workloads.sci.hamiltonian.determinants import unpack
from workloads.sci.hamiltonian.integrals import Filling, Hamiltonian
from workloads.sci.hamiltonian.orbital_matching import orbital_signature
from workloads.sci.problem import SolveOptions
from workloads.sci.solver.extrapolation import SECOND_ORDER_SCREENING, Extrapolation, extrapolations
from workloads.sci.solver.pipeline import Pipeline
from workloads.sci.solver.sectors import sector_name
from workloads.sci.solver.stages.spin import spin_squared
from workloads.sci.solver.state import Round, SolverState

SPIN_TOLERANCE = 2e-3  # by which ⟨S²⟩ may exceed S(S + 1) in a result


@dataclass(frozen=True)
class Solution:
    """The lowest states that a solve found, in one selected space. Energies are in Hartree.

    `energy`, `second_order`, `extrapolation`, `spin_squared`, `sector` and `coefficients` are those of the lowest.

    Attributes:
        energies: Each state's variational energy, with that of the core, the lowest first.
        second_orders: The Epstein-Nesbet corrections to add to them, or None unless they were asked for.
        spins_squared: Each state's ⟨S²⟩.
        sectors: Words for each state's symmetry sector, with one of its determinants.
        occupations: Zeros and ones of shape (determinants, 2, orbitals), α before β, by falling weight.
        state_coefficients: The normalised coefficients of those determinants, in a row for each state.
        rounds: What each round did.
        rotation: Column k is orbital k of `occupations`, in the given orbitals. It is the identity unless
            orbital_basis = "natural" was asked for.
        orbital_signature: Integrals by which a solve that starts from this one recognises those orbitals.
        rival_gap: Where a further state was too close to be ruled out as one of the lowest, how far above the last
            state it was estimated. Otherwise None.
        extrapolations: Each state's estimate of full CI with its uncertainty, or None unless they were asked for.
    """

    energies: np.ndarray
    second_orders: np.ndarray | None
    spins_squared: np.ndarray
    sectors: tuple[str, ...]
    occupations: np.ndarray
    state_coefficients: np.ndarray
    rounds: tuple[Round, ...]
    rotation: np.ndarray
    orbital_signature: np.ndarray | None = None
    rival_gap: float | None = None
    extrapolations: tuple[Extrapolation, ...] | None = None

    @property
    def energy(self) -> float:
        """The lowest state's variational energy."""
        return float(self.energies[0])

    @property
    def second_order(self) -> float | None:
        """The lowest state's Epstein-Nesbet correction, or None unless it was asked for."""
        return None if self.second_orders is None else float(self.second_orders[0])

    @property
    def extrapolation(self) -> Extrapolation | None:
        """The lowest state's estimate of full CI, or None unless it was asked for."""
        return None if self.extrapolations is None else self.extrapolations[0]

    @property
    def spin_squared(self) -> float:
        """The lowest state's ⟨S²⟩."""
        return float(self.spins_squared[0])

    @property
    def sector(self) -> str:
        """Words for the lowest state's symmetry sector."""
        return self.sectors[0]

    @property
    def coefficients(self) -> np.ndarray:
        """The lowest state's coefficient of each determinant in `occupations`."""
        return self.state_coefficients[0]

    @property
    def determinants(self) -> int:
        """The size of the selected space."""
        return len(self.coefficients)

    def density_matrix(self, particles: int = 1, *, state: int = 0, by_spin: bool = False) -> np.ndarray:
        """A reduced density matrix, in the given orbitals and in PySCF's order.

        Args:
            particles: With 1, [p, q] is ⟨q† p⟩. With 2, [p, q, r, s] is ⟨p† r† s q⟩.
            state: Which of the states, from 0 for the lowest.
            by_spin: Whether to keep the spins apart along a first axis: α and β, or αα, αβ and ββ.

        Raises:
            BadInput: There is no such matrix or state.
        """
        from workloads.sci.density import density_matrix

        if particles not in (1, 2):
            raise BadInput(f"particles must be 1 or 2, not {particles!r}")
        if state not in range(len(self.energies)):
            raise BadInput(f"state must be from 0 to {len(self.energies) - 1}, not {state!r}; solve for more states")
        coefficients = self.state_coefficients[int(state)]
        return density_matrix(self.occupations, coefficients, self.rotation, int(particles), by_spin=by_spin)

    def __repr__(self) -> str:
        if len(self.energies) > 1:
            energies = ", ".join(f"{energy:.8f}" for energy in self.energies)
            return f"Solution(energies=[{energies}], determinants={self.determinants})"
        return (
            f"Solution(energy={self.energy:.8f}, determinants={self.determinants}, "
            f"spin_squared={self.spin_squared:.4f}, sector={self.sector!r})"
        )


def misses_spin(filling: Filling, solution: Solution) -> bool:
    """Whether a lone state's ⟨S²⟩ is above the least that these electrons can have.

    Several states never do: each has one total spin, and where none was asked for they are meant to differ in it.
    """
    return len(solution.energies) == 1 and solution.spin_squared - filling.least_spin_squared > SPIN_TOLERANCE


def state_warnings(hamiltonian: Hamiltonian, solution: Solution) -> list[str]:
    """A warning if a lower state may be missing, or if ⟨S²⟩ is not that of the spin asked for or of the projection."""
    if solution.rival_gap is not None:
        return [
            f"these may not be the {len(solution.energies)} lowest states: another was estimated "
            f"{1e3 * solution.rival_gap:.1f} mHa above the last, which is too close to tell in "
            f"{solution.determinants:,} determinants; raise max_determinants, or raise states to include it"
        ]
    filling = hamiltonian.filling
    if not (hamiltonian.warns_of_spin and misses_spin(filling, solution)):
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
    rotation = pipeline.hamiltonian.rotation
    states, hamiltonian, filling = state.best_states, pipeline.hamiltonian, pipeline.hamiltonian.filling
    coefficients = np.array(
        [one.coefficients * np.sign(one.coefficients[abs(one.coefficients).argmax()]) for one in states]
    )
    order = np.argsort(-np.square(coefficients).sum(axis=0), kind="stable")
    corrections, extrapolated = None, None
    if options.second_order or options.extrapolate:
        corrections = np.array([pipeline.second_order(one, SECOND_ORDER_SCREENING) for one in states])
        if options.extrapolate:
            extrapolated = extrapolations(pipeline, state, corrections.tolist())
    return Solution(
        energies=np.array([one.energy for one in states]),
        second_orders=corrections,
        spins_squared=np.array([spin_squared(pipeline.engine, filling, one) for one in states]),
        sectors=tuple(sector_name(hamiltonian, start) for start in state.representatives(filling)),
        occupations=unpack(state.best.determinants[order], filling.qubits).reshape(len(order), 2, -1),
        state_coefficients=coefficients[:, order],
        rounds=state.rounds,
        rotation=np.eye(filling.orbitals) if rotation is None else rotation,
        orbital_signature=orbital_signature(hamiltonian),
        rival_gap=state.rival_gap,
        extrapolations=extrapolated,
    )
