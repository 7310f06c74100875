"""Starts from more than one determinant: an earlier solution, samples, or the states of the last iteration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workloads.errors import BadInput
from workloads.sci.hamiltonian.configurations import is_spin_complete
from workloads.sci.hamiltonian.determinants import SAME_STATE, Wavefunction, pack, unpack
from workloads.sci.hamiltonian.integrals import Filling, Hamiltonian
from workloads.sci.hamiltonian.orbital_matching import counterparts, orbital_signature
from workloads.sci.inputs.bitstrings import read_samples
from workloads.sci.solver.pipeline import LOOSE, TIGHT, Pipeline, RoundLog
from workloads.sci.solver.sectors import Sectors
from workloads.sci.solver.several_states import SeveralStates
from workloads.sci.solver.solution import Solution
from workloads.sci.solver.stages.selection import Selection, merged, whole_configurations
from workloads.sci.solver.state import SolverState

_LEADERS = 4  # a guess's heaviest sectors, whose heaviest determinants are tried as starts
_OWN_SIZES = (16, 256)  # to which a lone state grows by itself, before it takes a guess's determinants


@dataclass(frozen=True)
class Continuation:
    """A start from states in almost the same orbitals, as in the last iteration of CASSCF.

    The solve follows these states, and does not look for lower ones of other symmetries.

    Attributes:
        occupations: Zeros and ones of shape (determinants, 2, orbitals), in the orbitals that are solved in.
        coefficients: A row for each state.
    """

    occupations: np.ndarray
    coefficients: np.ndarray


@dataclass(frozen=True)
class Guess:
    """Determinants that probably matter, the heaviest first."""

    determinants: np.ndarray
    weights: np.ndarray
    spin_complete: bool = False  # they came from spin-adapted rounds, which the solve will then need too
    coefficients: np.ndarray | None = None  # of a `Continuation`'s states
    signature: np.ndarray | None = None  # of the orbitals of a `Solution`

    @classmethod
    def of(cls, determinants: np.ndarray, coefficients: np.ndarray, filling: Filling, followed: int = 0) -> "Guess":
        """The determinants of states with these rows of coefficients, of which the first `followed` are continued."""
        weights = np.square(coefficients).sum(axis=0)
        order = np.argsort(-weights, kind="stable")
        complete = is_spin_complete(determinants, filling)
        return cls(determinants[order], weights[order], complete, coefficients[:followed, order] if followed else None)

    def in_orbitals_of(self, pipeline: Pipeline) -> "Guess":
        """The guess with each of its orbitals replaced by the most similar of the solve's. All ranks call it."""
        if self.signature is None:
            return self
        filling = pipeline.hamiltonian.filling
        order = pipeline.rank.gather(counterparts(orbital_signature(pipeline.hamiltonian), self.signature))[0]
        occupations = unpack(self.determinants, filling.qubits)[:, np.append(order, filling.orbitals + order)]
        return replace(self, determinants=pack(occupations), signature=None)

    def leaders(self, sectors: Sectors, filling: Filling) -> list[np.ndarray]:
        """The occupations of the heaviest determinant in each of the first few sectors."""
        rows = np.sort(np.unique(sectors.labels(self.determinants), return_index=True)[1])[:_LEADERS]
        return list(unpack(self.determinants[rows], filling.qubits))


def split_start(start: Any) -> tuple[str | None, Any]:
    """A caller's `start` as the determinant that fixes the sector, and the rest for `read_guess`; each may be None."""
    if isinstance(start, str):
        return start, None
    if isinstance(start, tuple) and len(start) == 2 and isinstance(start[0], str) and not isinstance(start[1], str):
        return start
    return None, start


def read_guess(start: Any, hamiltonian: Hamiltonian, limit: int, states: int) -> Guess:
    """A caller's `start` that is not one determinant. Raises BadInput if it does not fit the problem."""
    if not isinstance(start, Solution | Continuation):
        return Guess(*read_samples(start, hamiltonian, limit))
    filling, occupations = hamiltonian.filling, start.occupations
    alpha, beta = occupations[0].sum(axis=1).tolist()
    if Filling(occupations.shape[2], alpha, beta) != filling:
        raise BadInput(
            f"start has {alpha} α and {beta} β electrons in {occupations.shape[2]} orbitals, and the problem "
            f"{filling.alpha} and {filling.beta} in {filling.orbitals}; start from the same charge, spin and active "
            "space, or leave start out"
        )
    determinants = pack(occupations.reshape(len(occupations), -1))
    if isinstance(start, Solution):
        return replace(Guess.of(determinants, start.state_coefficients, filling), signature=start.orbital_signature)
    coefficients = np.atleast_2d(start.coefficients)
    return Guess.of(determinants, coefficients, filling, followed=states if len(coefficients) >= states else 0)


def continued(several: SeveralStates, guess: Guess, limit: int, seed: int, *, spin_adapted: bool) -> SolverState:
    """The state after the guess's own states are solved again in its determinants, which counts as a round."""
    assert guess.coefficients is not None
    pipeline, labels, parts = several.pipeline, several.sectors.labels(guess.determinants), []
    # Degenerate states may have mixed two sectors, where the last orbitals hid their symmetry.
    for sector in np.unique(labels):
        rows = labels == sector
        _, norms, vectors = np.linalg.svd(guess.coefficients[:, rows], full_matrices=False)
        for norm, vector in zip(norms, vectors, strict=True):
            parts.append((round(norm, 9), Wavefunction(guess.determinants[rows], vector, math.inf)))
    parts.sort(key=lambda part: -part[0])
    states = pipeline.rank.gather([one for _, one in parts[: several.wanted]])[0]
    start = states[0].heaviest(pipeline.hamiltonian.filling)
    state = SolverState(start, states[0], states[0], pipeline.settings.screening, seed, spin_adapted=spin_adapted)
    return _solved_with(several, state, states, guess, limit, TIGHT)


def widened(several: SeveralStates, state: SolverState, guess: Guess, limit: int) -> SolverState:
    """`state`, which was found without the guess, in a space that also has the guess's determinants of its sectors.

    Only the determinants are taken, since orbitals may have changed their signs. Where the guess is of other states,
    those determinants are of no use and the next rounds replace them.
    """
    pipeline = several.pipeline
    if several.wanted > 1:
        if len(state.current) >= limit:
            return state
        # States that the guess favours may drop below the followed ones, so there is room for both. Those that it does
        # not favour need a round of their own before they are judged, so this does not count as one.
        states = several.sectors.confined(state.current_states)
        return replace(_solved_with(several, state, states, guess, limit, LOOSE, spare=several.wanted), rounds=())

    alone, small = state, replace(pipeline, settings=replace(pipeline.settings, selector="perturbative"))
    for size in _OWN_SIZES:
        alone, _ = small.round(alone, min(size, limit), LOOSE)
    own = alone.current
    guided = _solved_with(several, replace(state, best=replace(own, energy=math.inf)), [own], guess, limit, TIGHT)
    misled = own.overlap(guided.current) ** 2 < SAME_STATE
    if misled:  # the guess is of another state in this sector, which may be the higher one
        estimates = [
            one.energy + small.second_order(one, state.screening, damped=True) for one in (own, guided.current)
        ]
        misled = estimates[0] < estimates[1]
    return state if pipeline.rank.gather(misled)[0] else guided


def _solved_with(
    several: SeveralStates,
    state: SolverState,
    states: Sequence[Wavefunction],
    guess: Guess,
    limit: int,
    tolerance: float,
    spare: int = 0,
) -> SolverState:
    pipeline, sectors = several.pipeline, several.sectors
    rows = np.flatnonzero(np.isin(sectors.labels(guess.determinants), [sectors.of(one) for one in states]))[:limit]
    selections = [Selection(one.determinants, abs(one.coefficients), len(one)) for one in states]
    selection = merged([*selections, Selection(guess.determinants[rows], guess.weights[rows] ** 0.5, len(rows))], limit)
    if state.spin_adapted or several.wanted > 1:
        selection = whole_configurations(selection, pipeline.hamiltonian.filling, limit)
    return several.solved(state, states, selection, tolerance, RoundLog(pipeline.rank, pipeline.engine), spare)
