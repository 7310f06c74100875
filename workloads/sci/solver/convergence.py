"""The loop of rounds: where it starts, how the space grows, how it keeps its spin and when it ends."""

import math
from dataclasses import replace
from pathlib import Path

from workloads.errors import BadInput
from workloads.sci.hamiltonian.configurations import configuration_sizes
from workloads.sci.hamiltonian.determinants import format_determinant, parse_determinant, unpack
from workloads.sci.problem import SolveOptions
from workloads.sci.solver.pipeline import LOOSE, TIGHT, Pipeline
from workloads.sci.solver.sectors import aufbau, choose_start
from workloads.sci.solver.solution import SPIN_TOLERANCE
from workloads.sci.solver.spin import spin_squared
from workloads.sci.solver.state import Checkpoint, SolverState

_SMALLEST = 32  # the least size that a growing space asks for
_WARM_UP_SCREENING = 1e-3
# A solve ends after so many rounds in a row that neither grow the space nor gain so many Hartree.
_PATIENCE = {"network": 2, "perturbative": 1}
_GAIN = 3e-5
_ANOTHER_SPIN = 0.5  # where ⟨S²⟩ exceeds S(S + 1) by more, the solve has found a state of another spin
# Once the sector is exhausted, whole configurations cost no more determinants, so far less is let pass.
_EXACT_SPIN_TOLERANCE = 1e-7
_SETTLING_ROUNDS = 3  # an open-shell start may take so many to find the right spin by itself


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
    tolerance = SPIN_TOLERANCE if finished else _ANOTHER_SPIN
    if finished and (len(best) == filling.determinants or state.rounds[-1].unique <= len(best)):
        tolerance = _EXACT_SPIN_TOLERANCE
    if excess <= tolerance:
        return state
    heaviest = unpack(best.determinants[[abs(best.coefficients).argmax()]], filling.qubits)[0]
    if excess > _ANOTHER_SPIN or configuration_sizes(heaviest) > limit:
        return _begin(pipeline, options, limit, seed, spin_adapted=True)
    return replace(state, current=best, best=replace(best, energy=math.inf), spin_adapted=True)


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
    return Checkpoint(Path(options.checkpoint), identity, hamiltonian.checksum, hamiltonian.rotation)
