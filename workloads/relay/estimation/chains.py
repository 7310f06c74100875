"""Metropolis-Hastings chains on the failing sets, all of which move and are decoded together.

At level β, a chain samples the failing sets in proportion to truth · (proposal ÷ truth)^β. Acceptance is delayed
(Christen and Fox): a move must first pass on those probabilities alone, and only then does the decoder run.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from workloads.relay.estimation.fault_decoder import FaultDecoder
from workloads.relay.estimation.faults import FaultModel, Floats, Sets
from workloads.relay.estimation.proposal import Proposal

_LINKED_THINNING = 0.15  # a failure seldom survives the loss of a linked fault, so `refill` mostly spares those


@dataclass(frozen=True)
class Chains:
    """A row for each chain: its set, with the padding last; each fault's attraction; and log(proposal ÷ truth)."""

    sets: Sets
    attraction: Floats
    log_ratios: Floats

    @classmethod
    def at(cls, sets: Sets, proposal: Proposal) -> Self:
        links = proposal.faults.links(sets)
        return cls(sets, links.attraction, proposal.log_ratios(sets, links))

    def take(self, rows: NDArray[np.int64]) -> "Chains":
        return Chains(self.sets[rows], self.attraction[rows], self.log_ratios[rows])


# A move gives new sets, in which every old fault keeps its column, and a function of their attraction. That function
# gives the logarithm of the Metropolis-Hastings ratio under the true noise.
Proposed: TypeAlias = tuple[Sets, Callable[[Floats], Floats]]
Move: TypeAlias = Callable[[Chains, FaultModel, Generator], Proposed]


def refill(chains: Chains, faults: FaultModel, rng: Generator) -> Proposed:
    """Thins the set and adds fresh noise. One decoding can so renew every fault that plays no part in the failure."""
    old, width = chains.sets, chains.sets.shape[1]
    strength = rng.random((len(old), 1))
    thinning = np.where(chains.attraction > 0, _LINKED_THINNING, 1)
    removed = (old != faults.none) & (rng.random(old.shape) < strength * thinning)
    kept = (old != faults.none) & ~removed
    added = faults.draw(rng, rng.poisson(strength[:, 0] * faults.mean_faults))

    def log_ratio(attraction: Floats) -> Floats:
        back = np.where(attraction > 0, _LINKED_THINNING, 1)
        of_kept = np.log1p(-strength * back[:, :width]) - np.log1p(-strength * thinning)
        of_old = kept * of_kept - removed * np.log(thinning)
        return np.asarray(of_old.sum(axis=1) + np.log(back[:, width:]).sum(axis=1))

    return np.hstack([np.where(kept, old, faults.none), added]), log_ratio


def add_or_remove(chains: Chains, faults: FaultModel, rng: Generator) -> Proposed:
    """Removes a fault, or adds one: anywhere, or beside a fault of the set."""
    rows, sizes, columns = _pick_faults(chains, faults, rng)
    removes, is_beside = rng.random((2, len(rows))) < 0.5
    beside, anywhere = faults.neighbours(rng, chains.sets[rows, columns]), faults.draw(rng, np.ones_like(rows))[:, 0]
    sets = np.column_stack([chains.sets, np.where(removes, faults.none, np.where(is_beside, beside, anywhere))])
    sets[rows[removes], columns[removes]] = faults.none

    def log_ratio(attraction: Floats) -> Floats:
        others = np.maximum(sizes - removes, 0)  # the size of the smaller set
        its_attraction = np.where(removes, chains.attraction[rows, columns], attraction[:, -1])
        birth_density = (1 / faults.mean_faults + its_attraction / np.maximum(others, 1)) / 2  # relative to its rate
        return np.asarray(np.where(removes, 1, -1) * np.log((others + 1) * birth_density))

    return sets, log_ratio


def shift(chains: Chains, faults: FaultModel, rng: Generator) -> Proposed:
    """Replaces a fault by one that shares a detector with it."""
    rows, _, columns = _pick_faults(chains, faults, rng)
    old, sets = chains.sets[rows, columns], chains.sets.copy()
    sets[rows, columns] = new = faults.neighbours(rng, old)
    return sets, lambda _: np.log(faults.degrees[old] / faults.degrees[new])


MOVES: tuple[Move, ...] = (refill, add_or_remove, shift)


def step(chains: Chains, move: Move, level: float, proposal: Proposal, decoder: FaultDecoder, rng: Generator) -> Chains:
    """Tries `move` once on every chain."""
    faults = proposal.faults
    sets, log_ratio = move(chains, faults, rng)
    new = Chains.at(sets, proposal)
    extra = ((0, 0), (0, sets.shape[1] - chains.sets.shape[1]))
    old_sets, old_attraction = np.pad(chains.sets, extra, constant_values=faults.none), np.pad(chains.attraction, extra)
    log_odds = log_ratio(new.attraction) + level * (new.log_ratios - chains.log_ratios)
    accepted = (-rng.standard_exponential(len(sets)) < log_odds) & (sets != old_sets).any(axis=1)
    accepted[accepted] = decoder.fails(sets[accepted])

    sets = np.where(accepted[:, None], sets, old_sets)
    attraction = np.where(accepted[:, None], new.attraction, old_attraction)
    order = np.argsort(sets, axis=1)[:, : faults.sizes(sets).max(initial=1)]
    log_ratios = np.where(accepted, new.log_ratios, chains.log_ratios)
    return Chains(np.take_along_axis(sets, order, 1), np.take_along_axis(attraction, order, 1), log_ratios)


def _pick_faults(chains: Chains, faults: FaultModel, rng: Generator) -> tuple[NDArray[np.int64], ...]:
    """Returns each chain's row, its size, and the column of one of its faults.

    An empty set gives a column of padding.
    """
    sizes = faults.sizes(chains.sets)
    return np.arange(len(sizes)), sizes, rng.integers(np.maximum(sizes, 1))
