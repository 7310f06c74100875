"""The loop of rounds, on one rank of a team."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from workloads.errors import BadInput
from workloads.sci.hamiltonian.determinants import parse, spell, unpack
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
    if not state:
        start = parse(goal.start, pipeline.hamiltonian.filling) if goal.start else choose_start(pipeline, limit)
        state = pipeline.begin(start, seed)
    while not _finished(pipeline, goal, state, limit):
        # The first round takes all the start's singles and doubles that fit: a new network knows nothing of them.
        size = min(limit, max(_SMALLEST, math.ceil(settings.growth * len(state.current)))) if state.rounds else limit
        # Only the last rounds' energies need to be exact, and a space that stops growing early may be the last.
        growing = size < limit and (len(state.rounds) < 2 or state.rounds[-1].unique > 2 * size)
        state, _ = pipeline.round(state, size, LOOSE if growing else TIGHT, goal.target_energy)
        if checkpoint and rank.index == 0:
            checkpoint.write(state)
    return state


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
    rounds, settings = state.rounds, pipeline.settings
    if not rounds:
        return False
    if goal.target_energy is not None and state.best.energy <= goal.target_energy:
        return True
    size = len(state.current)
    level = [one.energy for one in rounds if one.determinants == size]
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
