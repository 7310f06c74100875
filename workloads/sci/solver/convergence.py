"""The loop of rounds, on one rank of a team."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from workloads.errors import BadInput
from workloads.sci.hamiltonian.configurations import configuration_sizes
from workloads.sci.hamiltonian.determinants import parse, spell, unpack
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.problem import Goal
from workloads.sci.solver.pipeline import LOOSE, TIGHT, Pipeline
from workloads.sci.solver.sectors import aufbau, choose_start, sector_name
from workloads.sci.solver.spin import spin_squared
from workloads.sci.solver.state import Checkpoint, Round, State

_SMALLEST = 32
_SECOND_ORDER_SCREENING, _WARM_UP_SCREENING = 1e-8, 1e-3
# A solve ends after so many rounds in a row that neither grow the space nor gain so many Hartree.
_PATIENCE = {"network": 2, "perturbative": 1}
_GAIN = 3e-5
# ⟨S²⟩ may exceed S(S + 1) by the first in a result. Above the second, the solve has found a state of another spin.
_SPIN_TOLERANCE, _ANOTHER_SPIN = 2e-3, 0.5
_SETTLING_ROUNDS = 3  # an open-shell start may take so many to find the right spin by itself


@dataclass(frozen=True)
class Solution:
    """The lowest wavefunction that a solve found. Energies are in Hartree, and include the core's."""

    energy: float  # variational
    second_order: float | None  # the Epstein-Nesbet correction to it, where asked for
    spin_squared: float
    sector: str
    occupations: np.ndarray  # (determinants, 2, orbitals) of zeros and ones, α then β, the heaviest first
    coefficients: np.ndarray
    rounds: tuple[Round, ...]

    @property
    def determinants(self) -> int:
        return len(self.coefficients)

    def __repr__(self) -> str:
        return (
            f"Solution(energy={self.energy:.8f}, determinants={self.determinants}, "
            f"spin_squared={self.spin_squared:.4f}, sector={self.sector!r})"
        )


def converge(pipeline: Pipeline, goal: Goal, seed: int = 0) -> State:
    rank, settings = pipeline.rank, pipeline.settings
    limit = min(goal.max_determinants, pipeline.hamiltonian.filling.determinants)
    pipeline.budget(limit)  # refuses now what would not fit in the end
    checkpoint = _checkpoint(pipeline, goal)
    state = checkpoint.read() if checkpoint else None
    rank.gather(None)  # all have read it before the first writes it
    if state and len(state.current) > limit:
        raise BadInput(
            f"the checkpoint {goal.checkpoint} has {len(state.current):,} determinants, above max_determinants; "
            "raise that or name another file"
        )
    if state and state.spin_adapted and pipeline.hamiltonian.spin is None:
        raise BadInput(f"the checkpoint {goal.checkpoint} was written for one total spin; give spin or another file")
    state = state or _begin(pipeline, goal, limit, seed, spin_adapted=False)
    while True:
        state = _held_to_spin(pipeline, goal, state, limit, seed)
        if _finished(pipeline, goal, state, limit):
            return state
        # The first round takes all the start's singles and doubles that fit: a new network knows nothing of them.
        size = (
            min(limit, max(_SMALLEST, math.ceil(settings.growth * state.rounds[-1].capacity)))
            if state.rounds
            else limit
        )
        # Only the last rounds' energies need to be exact, and a space that stops growing early may be the last.
        growing = size < limit and (len(state.rounds) < 2 or state.rounds[-1].unique > 2 * size)
        state, _ = pipeline.round(state, size, LOOSE if growing else TIGHT, goal.target_energy)
        if checkpoint and rank.index == 0:
            checkpoint.write(state)


def _begin(pipeline: Pipeline, goal: Goal, limit: int, seed: int, *, spin_adapted: bool) -> State:
    if not goal.start:
        return pipeline.begin(choose_start(pipeline, limit, spin_adapted=spin_adapted), seed, spin_adapted=spin_adapted)
    start = parse(goal.start, pipeline.hamiltonian.filling)
    if spin_adapted and (needed := configuration_sizes(start)) > limit:
        raise BadInput(
            f"start = {goal.start!r} needs {needed:,.0f} determinants to have a total spin; "
            "raise max_determinants, or start with fewer open shells"
        )
    return pipeline.begin(start, seed, spin_adapted=spin_adapted)


def _held_to_spin(pipeline: Pipeline, goal: Goal, state: State, limit: int, seed: int) -> State:
    """`state`, made spin-adapted if it would otherwise miss the spin that is asked for.

    Whole configurations take more determinants for the same energy, and most solves find the right spin without them.
    One that has found another spin starts again, since the right one may lie in another sector. One that ends with
    some contamination goes on from where it is.
    """
    filling, best = pipeline.hamiltonian.filling, state.best
    if pipeline.hamiltonian.spin is None or state.spin_adapted:
        return state
    finished = _finished(pipeline, goal, state, limit)
    if len(state.rounds) < _SETTLING_ROUNDS and not finished:
        return state
    # The first rank's figure decides, since the hosts of a team may round differently.
    excess = pipeline.rank.gather(spin_squared(pipeline.engine, filling, best))[0] - filling.least_spin_squared
    if excess <= (_SPIN_TOLERANCE if finished else _ANOTHER_SPIN):
        return state
    heaviest = unpack(best.determinants[[abs(best.coefficients).argmax()]], filling.qubits)[0]
    if excess > _ANOTHER_SPIN or configuration_sizes(heaviest) > limit:
        return _begin(pipeline, goal, limit, seed, spin_adapted=True)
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


def conclude(pipeline: Pipeline, goal: Goal, state: State) -> Solution:
    best, filling = state.best, pipeline.hamiltonian.filling
    order = np.argsort(-abs(best.coefficients), kind="stable")
    return Solution(
        energy=best.energy,
        second_order=pipeline.second_order(best, _SECOND_ORDER_SCREENING) if goal.second_order else None,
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


def _finished(pipeline: Pipeline, goal: Goal, state: State, limit: int) -> bool:
    rounds, settings = [one for one in state.rounds if one.spin_adapted == state.spin_adapted], pipeline.settings
    if not rounds:
        return False
    if goal.target_energy is not None and state.best.energy <= goal.target_energy:
        return True
    size = rounds[-1].capacity
    level = [one.energy for one in rounds if one.capacity == size]
    if size < limit:
        return len(level) > 1 and rounds[-1].unique <= size  # the sector is exhausted
    patience = _PATIENCE[settings.selector]
    stalled = len(level) > patience and min(level) > min(level[:-patience]) - _GAIN
    return stalled or len(level) > settings.final_rounds or size == pipeline.hamiltonian.filling.determinants


def _checkpoint(pipeline: Pipeline, goal: Goal) -> Checkpoint | None:
    if goal.checkpoint is None:
        return None
    settings, hamiltonian = pipeline.settings, pipeline.hamiltonian
    start = goal.start and spell(parse(goal.start, hamiltonian.filling))
    identity = f"{hamiltonian.filling} {settings.selector} {settings.width} {start}"
    return Checkpoint(Path(goal.checkpoint), identity, hamiltonian.sketch)
