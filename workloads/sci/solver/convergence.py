"""The loop of rounds: where it starts, how the space grows, how it keeps its spin and when it ends."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from runners.progress import report_progress
from workloads.errors import BadInput
from workloads.sci.hamiltonian.configurations import configuration_sizes
from workloads.sci.hamiltonian.determinants import format_determinant, parse_determinant, unpack
from workloads.sci.problem import SolveOptions
from workloads.sci.solver.low_states import begin_several
from workloads.sci.solver.pipeline import LOOSE, TIGHT, Pipeline
from workloads.sci.solver.sectors import Sectors, aufbau, choose_start
from workloads.sci.solver.several_states import DOUBT, SeveralStates
from workloads.sci.solver.solution import SPIN_TOLERANCE
from workloads.sci.solver.stages.spin import spin_squared
from workloads.sci.solver.starts import Guess, continued, widened
from workloads.sci.solver.state import Checkpoint, SolverState

_SMALLEST = 32  # the least size that a growing space asks for
_WARM_UP_SCREENING = 1e-3
_SAMPLED, _TERM_SHARE = 512, 0.1  # see `_growing_screening`
_GAIN = 3e-5  # a solve ends after a round that neither grows the space nor gains so many Hartree
_ANOTHER_SPIN = 0.5  # where ⟨S²⟩ exceeds S(S + 1) by more, the solve has found a state of another spin
# Once the sector is exhausted, whole configurations cost no more determinants, so far less is let pass.
_EXACT_SPIN_TOLERANCE = 1e-7
_SETTLING_ROUNDS = 3  # an open-shell start may take so many to find the right spin by itself


def converge(pipeline: Pipeline, options: SolveOptions, seed: int = 0, guess: Guess | None = None) -> SolverState:
    """Runs rounds from the checkpoint, or else the start or the guess, until the solve is finished.

    All ranks call it together.
    """
    rank, settings = pipeline.rank, pipeline.settings
    limit = min(options.max_determinants, pipeline.hamiltonian.filling.determinants)
    pipeline.budget(limit, options.states)  # refuses now what would not fit in the end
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
    guess = guess.in_orbitals_of(pipeline) if guess else None
    # The rounds of several states do not show whether a smaller space was exhausted or was all that was allowed.
    may_grow = state is not None and options.states > 1 and state.rounds[-1].capacity < limit
    if state and may_grow and state.rival_gap is not None and len(state.current_states) == options.states:
        # A state that was still in doubt has been dropped, so the search begins again, from the saved determinants.
        coefficients = np.array([one.coefficients for one in state.best_states])
        guess = Guess.of(state.best.determinants, coefficients, pipeline.hamiltonian.filling)
        state = None
    several = SeveralStates(pipeline, Sectors(pipeline.hamiltonian), options.states) if options.states > 1 else None
    state = state or _begin(pipeline, options, limit, seed, guess, spin_adapted=False)
    while True:
        state = _held_to_spin(pipeline, options, state, limit, seed, guess)
        if _finished(pipeline, options, state, limit, guess) and not may_grow:
            return state
        may_grow = False
        held = state.rounds[-1].capacity if state.rounds else len(state.current)
        size = min(limit, max(_SMALLEST, math.ceil(settings.growth * held)))
        if not state.rounds and not several:
            size = limit  # the first round takes all the singles and doubles that fit
        # Only the last rounds' energies need to be exact, and a space that stops growing early may be the last.
        growing = size < limit and (len(state.rounds) < 2 or state.rounds[-1].unique > 2 * size)
        tolerance = LOOSE if growing else TIGHT
        finest = state.screening
        if growing and state.rounds:
            state = replace(state, screening=max(finest, _growing_screening(pipeline, state)))
        if several:
            # Once all the followed states have had their share of the largest space, the wanted ones get all of it.
            decisive = held >= limit if state.rounds else held > limit
            state = several.round(state, size, tolerance, 0.0 if decisive else DOUBT)
        else:
            state, _ = pipeline.round(state, size, tolerance, options.target_energy)
        state = replace(state, screening=min(finest, state.screening))
        if checkpoint and rank.index == 0:
            checkpoint.write(state)
        report_progress(
            len(state.current), limit, "determinants", f"round {len(state.rounds)}, {state.best.energy:.6f} Ha"
        )


def _growing_screening(pipeline: Pipeline, state: SolverState) -> float:
    """A screening that leaves out only terms far below the Σ H c which a candidate needs to enter the next space.

    A member of the space has |Σ H c| = |c| (H - E). A small space has large ones, and most of its time would go to
    couplings that cannot matter yet.
    """
    hamiltonian, states = pipeline.hamiltonian, state.current_states
    rows = slice(None, None, 1 + len(state.current) // _SAMPLED)
    diagonal = hamiltonian.diagonal(unpack(state.current.determinants[rows], hamiltonian.filling.qubits))
    sums = np.max([abs(one.coefficients[rows] * (diagonal - one.energy)) for one in states], axis=0)
    return pipeline.rank.gather(float(f"{np.median(sums) * _TERM_SHARE / pipeline.settings.growth:.2g}"))[0]


def _begin(
    pipeline: Pipeline, options: SolveOptions, limit: int, seed: int, guess: Guess | None, *, spin_adapted: bool
) -> SolverState:
    if options.states == 1 and guess is None:
        return _begin_alone(pipeline, options, limit, seed, [], spin_adapted=spin_adapted)
    hamiltonian = pipeline.hamiltonian
    several = SeveralStates(pipeline, Sectors(hamiltonian), options.states)
    if hamiltonian.spin is not None and (options.states > 1 or (guess and guess.spin_complete)):
        spin_adapted = True
    if guess and guess.coefficients is not None:
        return continued(several, guess, limit, seed, spin_adapted=spin_adapted)
    hints = guess.leaders(several.sectors, hamiltonian.filling) if guess else []
    if options.states == 1:
        state = _begin_alone(pipeline, options, limit, seed, hints, spin_adapted=spin_adapted)
    else:
        start = parse_determinant(options.start, hamiltonian.filling) if options.start else None
        state = begin_several(several, start, hints, seed)
    return widened(several, state, guess, limit) if guess else state


def _begin_alone(
    pipeline: Pipeline, options: SolveOptions, limit: int, seed: int, hints: list[np.ndarray], *, spin_adapted: bool
) -> SolverState:
    if not options.start:
        start = choose_start(pipeline, limit, hints, spin_adapted=spin_adapted)
        return pipeline.begin(start, seed, spin_adapted=spin_adapted)
    start = parse_determinant(options.start, pipeline.hamiltonian.filling)
    if spin_adapted and (needed := configuration_sizes(start)) > limit:
        raise BadInput(
            f"start = {options.start!r} needs {needed:,.0f} determinants to have a total spin; "
            "raise max_determinants, or start with fewer open shells"
        )
    return pipeline.begin(start, seed, spin_adapted=spin_adapted)


def _held_to_spin(
    pipeline: Pipeline, options: SolveOptions, state: SolverState, limit: int, seed: int, guess: Guess | None
) -> SolverState:
    """`state`, made spin-adapted if it would otherwise miss the spin that is asked for.

    Whole configurations take more determinants for the same energy, and most solves find the right spin without them.
    One that has found another spin starts again, since the right one may lie in another sector. One that ends with
    some contamination goes on from where it is.
    """
    filling, best = pipeline.hamiltonian.filling, state.best
    if pipeline.hamiltonian.spin is None or state.spin_adapted:
        return state
    finished = _finished(pipeline, options, state, limit, guess)
    if len(state.rounds) < _SETTLING_ROUNDS and not finished:
        return state
    # The first rank's figure decides, since the hosts of a team may round differently.
    excess = pipeline.rank.gather(spin_squared(pipeline.engine, filling, best))[0] - filling.least_spin_squared
    tolerance = SPIN_TOLERANCE if finished else _ANOTHER_SPIN
    if finished and (len(best) == filling.determinants or 0 < state.rounds[-1].unique <= len(best)):
        tolerance = _EXACT_SPIN_TOLERANCE
    if excess <= tolerance:
        return state
    if excess > _ANOTHER_SPIN or configuration_sizes(best.heaviest(filling)) > limit:
        hints = replace(guess, coefficients=None) if guess else None  # its state is not the one to follow
        return _begin(pipeline, options, limit, seed, hints, spin_adapted=True)
    return replace(state, current=best, best=replace(best, energy=math.inf), spin_adapted=True)


def warm_up(pipeline: Pipeline) -> None:
    """A small round, which compiles its kernels and connects its ranks."""
    pipeline.engine.compile_rare_kernels()
    brief = replace(pipeline, settings=replace(pipeline.settings, train_steps=1, screening=_WARM_UP_SCREENING))
    brief.round(brief.begin(aufbau(pipeline.hamiltonian)), 2 * pipeline.rank.size, LOOSE)


def _finished(pipeline: Pipeline, options: SolveOptions, state: SolverState, limit: int, guess: Guess | None) -> bool:
    """Whether the target is reached, the sector is exhausted, or the energy has stalled at `limit` determinants."""
    rounds, settings = [one for one in state.rounds if one.spin_adapted == state.spin_adapted], pipeline.settings
    if not rounds:
        return False
    if options.target_energy is not None and state.best.energy <= options.target_energy:
        return True
    if guess and guess.coefficients is None and len(state.rounds) == 1:
        return False  # the space is still the guess's, which may be a poor one
    size = rounds[-1].capacity
    energies = [one.energy for one in rounds if one.capacity == size]
    if size < limit and options.states > 1:
        return len(rounds) > 1 and rounds[-2].capacity == size  # the sectors are exhausted
    if size < limit:
        return len(energies) > 1 and rounds[-1].unique <= size  # the sector is exhausted
    stalled = len(energies) > 1 and energies[-1] > min(energies[:-1]) - _GAIN
    return stalled or len(energies) > settings.final_rounds or size == pipeline.hamiltonian.filling.determinants


def _checkpoint(pipeline: Pipeline, options: SolveOptions) -> Checkpoint | None:
    if options.checkpoint is None:
        return None
    hamiltonian = pipeline.hamiltonian
    start = format_determinant(parse_determinant(options.start, hamiltonian.filling)) if options.start else None
    identity = f"{hamiltonian.filling} {start}"
    if options.states > 1:
        identity += f" {options.states} states of spin {hamiltonian.spin}"
    return Checkpoint(Path(options.checkpoint), identity, hamiltonian.checksum, hamiltonian.rotation)
