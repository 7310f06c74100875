"""The loop of rounds: where it starts, how the space grows, how it keeps its spin and when it ends."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from workloads.errors import BadInput
from workloads.sci.hamiltonian.configurations import configuration_sizes
from workloads.sci.hamiltonian.determinants import format_determinant, parse_determinant, unpack
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.problem import SolveOptions
from workloads.sci.solver.pipeline import LOOSE, TIGHT, Pipeline
from workloads.sci.solver.sectors import aufbau, choose_start, sector_name
from workloads.sci.solver.spin import spin_squared
from workloads.sci.solver.state import Checkpoint, Round, SolverState

_SMALLEST = 32  # the least size that a growing space asks for
_SECOND_ORDER_SCREENING, _WARM_UP_SCREENING = 1e-8, 1e-3
# A solve ends after so many rounds in a row that neither grow the space nor gain so many Hartree.
_PATIENCE = {"network": 2, "perturbative": 1}
_GAIN = 3e-5
# ⟨S²⟩ may exceed S(S + 1) by the first in a result. Above the second, the solve has found a state of another spin.
_SPIN_TOLERANCE, _ANOTHER_SPIN = 2e-3, 0.5
# Once the sector is exhausted, whole configurations cost no more determinants, so far less is let pass.
_EXACT_SPIN_TOLERANCE = 1e-7
_SETTLING_ROUNDS = 3  # an open-shell start may take so many to find the right spin by itself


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
    """

    energy: float
    second_order: float | None
    spin_squared: float
    sector: str
    occupations: np.ndarray
    coefficients: np.ndarray
    rounds: tuple[Round, ...]

    @property
    def determinants(self) -> int:
        """The size of the selected space."""
        return len(self.coefficients)

    def __repr__(self) -> str:
        return (
            f"Solution(energy={self.energy:.8f}, determinants={self.determinants}, "
            f"spin_squared={self.spin_squared:.4f}, sector={self.sector!r})"
        )


def converge(pipeline: Pipeline, options: SolveOptions, seed: int = 0) -> SolverState:
    """Runs rounds from the start or the checkpoint until the solve is finished. All ranks call it together."""
    rank, settings = pipeline.rank, pipeline.settings
    limit = min(options.max_determinants, pipeline.hamiltonian.filling.determinants)
    pipeline.budget(limit)  # refuses now what would not fit in the end
    checkpoint = _checkpoint(pipeline, options)
    state = checkpoint.read() if checkpoint else None
    rank.gather(None)  # all have read it before the first writes it
    if state and len(state.current) > limit:
        raise BadInput(
            f"the checkpoint {options.checkpoint} has {len(state.current):,} determinants, above max_determinants; "
            "raise that or name another file"
        )
    if state and state.spin_adapted and pipeline.hamiltonian.spin is None:
        raise BadInput(f"the checkpoint {options.checkpoint} was written for one total spin; give spin or another file")
    state = state or _begin(pipeline, options, limit, seed, spin_adapted=False)
    while True:
        state = _held_to_spin(pipeline, options, state, limit, seed)
        if _finished(pipeline, options, state, limit):
            return state
        size = limit  # the first round takes all the singles and doubles that fit: a new network knows nothing of them
        if state.rounds:
            size = min(limit, max(_SMALLEST, math.ceil(settings.growth * state.rounds[-1].capacity)))
        # Only the last rounds' energies need to be exact, and a space that stops growing early may be the last.
        growing = size < limit and (len(state.rounds) < 2 or state.rounds[-1].unique > 2 * size)
        state, _ = pipeline.round(state, size, LOOSE if growing else TIGHT, options.target_energy)
        if checkpoint and rank.index == 0:
            checkpoint.write(state)


def _begin(pipeline: Pipeline, options: SolveOptions, limit: int, seed: int, *, spin_adapted: bool) -> SolverState:
    if not options.start:
        return pipeline.begin(choose_start(pipeline, limit, spin_adapted=spin_adapted), seed, spin_adapted=spin_adapted)
    start = parse_determinant(options.start, pipeline.hamiltonian.filling)
    if spin_adapted and (needed := configuration_sizes(start)) > limit:
        raise BadInput(
            f"start = {options.start!r} needs {needed:,.0f} determinants to have a total spin; "
            "raise max_determinants, or start with fewer open shells"
        )
    return pipeline.begin(start, seed, spin_adapted=spin_adapted)


def _held_to_spin(pipeline: Pipeline, options: SolveOptions, state: SolverState, limit: int, seed: int) -> SolverState:
    """`state`, made spin-adapted if it would otherwise miss the spin that is asked for.

    Whole configurations take more determinants for the same energy, and most solves find the right spin without them.
    One that has found another spin starts again, since the right one may lie in another sector. One that ends with
    some contamination goes on from where it is.
    """
    filling, best = pipeline.hamiltonian.filling, state.best
    if pipeline.hamiltonian.spin is None or state.spin_adapted:
        return state
    finished = _finished(pipeline, options, state, limit)
    if len(state.rounds) < _SETTLING_ROUNDS and not finished:
        return state
    # The first rank's figure decides, since the hosts of a team may round differently.
    excess = pipeline.rank.gather(spin_squared(pipeline.engine, filling, best))[0] - filling.least_spin_squared
    tolerance = _SPIN_TOLERANCE if finished else _ANOTHER_SPIN
    if finished and (len(best) == filling.determinants or state.rounds[-1].unique <= len(best)):
        tolerance = _EXACT_SPIN_TOLERANCE
    if excess <= tolerance:
        return state
    heaviest = unpack(best.determinants[[abs(best.coefficients).argmax()]], filling.qubits)[0]
    if excess > _ANOTHER_SPIN or configuration_sizes(heaviest) > limit:
        return _begin(pipeline, options, limit, seed, spin_adapted=True)
    return replace(state, current=best, best=replace(best, energy=math.inf), spin_adapted=True)


def spin_warnings(hamiltonian: Hamiltonian, solution: Solution) -> list[str]:
    """A warning if ⟨S²⟩ is not that of the spin that was asked for or, where none was, of the projection."""
    filling = hamiltonian.filling
    if solution.spin_squared - filling.least_spin_squared <= _SPIN_TOLERANCE:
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
    order = np.argsort(-abs(best.coefficients), kind="stable")
    return Solution(
        energy=best.energy,
        second_order=pipeline.second_order(best, _SECOND_ORDER_SCREENING) if options.second_order else None,
        spin_squared=spin_squared(pipeline.engine, filling, best),
        sector=sector_name(pipeline.hamiltonian, state.start),
        occupations=unpack(best.determinants[order], filling.qubits).reshape(len(best), 2, -1),
        coefficients=best.coefficients[order] * np.sign(best.coefficients[order[0]]),
        rounds=state.rounds,
    )


def warm_up(pipeline: Pipeline) -> None:
    """A small round, which compiles its kernels and connects its ranks."""
    brief = replace(pipeline, settings=replace(pipeline.settings, train_steps=1, screening=_WARM_UP_SCREENING))
    brief.round(brief.begin(aufbau(pipeline.hamiltonian)), 2 * pipeline.rank.size, LOOSE)


def _finished(pipeline: Pipeline, options: SolveOptions, state: SolverState, limit: int) -> bool:
    """Whether the target is reached, the sector is exhausted, or the energy has stalled at `limit` determinants."""
    rounds, settings = [one for one in state.rounds if one.spin_adapted == state.spin_adapted], pipeline.settings
    if not rounds:
        return False
    if options.target_energy is not None and state.best.energy <= options.target_energy:
        return True
    size = rounds[-1].capacity
    energies = [one.energy for one in rounds if one.capacity == size]
    if size < limit:
        return len(energies) > 1 and rounds[-1].unique <= size  # the sector is exhausted
    patience = _PATIENCE[settings.selector]
    stalled = len(energies) > patience and min(energies) > min(energies[:-patience]) - _GAIN
    return stalled or len(energies) > settings.final_rounds or size == pipeline.hamiltonian.filling.determinants


def _checkpoint(pipeline: Pipeline, options: SolveOptions) -> Checkpoint | None:
    if options.checkpoint is None:
        return None
    settings, hamiltonian = pipeline.settings, pipeline.hamiltonian
    start = format_determinant(parse_determinant(options.start, hamiltonian.filling)) if options.start else None
    identity = f"{hamiltonian.filling} {settings.selector} {settings.width} {start}"
    return Checkpoint(Path(options.checkpoint), identity, hamiltonian.checksum)
