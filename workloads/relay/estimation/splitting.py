"""Splitting (Bravyi and Vargo), run as a sequential Monte Carlo sampler (Del Moral, Doucet and Jasra).

A replicate counts the failures in a fixed number of planted shots, and each failure starts a chain. The level then
goes from the proposal down to the true noise in equal steps. At each, the chains are reweighted; the likely ones are
split and the unlikely ones dropped; and all move. The chains' weights add up to an unbiased estimate of the rate,
however poorly the chains mix.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from runners.rank import Rank
from workloads.relay.estimation.chains import MOVES, Chains, step
from workloads.relay.estimation.fault_decoder import FaultDecoder
from workloads.relay.estimation.faults import Floats
from workloads.relay.estimation.pilot import PilotRound
from workloads.relay.estimation.proposal import Proposal
from workloads.relay.estimation.replicates import Replicates

_REPLICATES = 12  # that the team aims for
_SWEEPS = 2  # of all the moves, at each level
_MOST_CHAINS = 1024  # in a replicate, on average; any further time goes to further replicates
_TIMED_CHAINS = 48


@dataclass(frozen=True)
class ReplicateDesign:
    """The design of a replicate, which is fixed before the first one starts."""

    proposal: Proposal
    shots: int
    levels: int
    together: int  # the replicates whose chains a device decodes as one batch

    @classmethod
    def of(cls, pilot_round: PilotRound, rank: Rank, decoder: FaultDecoder, rng: Generator, deadline: float) -> Self:
        """Sizes the replicates from a round of the pilot that had failures, and from the time that moves take."""
        chains = Chains.at(pilot_round.failing, pilot_round.proposal)
        levels = max(2, math.ceil(2 * chains.log_ratios.std()))  # the weights then spread by about e^½ at a level
        chains, began = chains.take(np.arange(min(len(chains.sets), _TIMED_CHAINS))), decoder.now()
        for move in MOVES:
            chains = step(chains, move, 0.5, pilot_round.proposal, decoder, rng)
        chain_cost = (decoder.now() - began) / len(chains.sets) * _SWEEPS * (levels - 1)
        failing_share = len(pilot_round.failing) / pilot_round.shots
        shot_cost = pilot_round.cost / pilot_round.shots + failing_share * chain_cost
        replicates = math.ceil(_REPLICATES / rank.size)
        shots = min(0.8 * (deadline - decoder.now()) / replicates / shot_cost, _MOST_CHAINS / failing_share)
        return cls(pilot_round.proposal, max(1, int(min(rank.gather(shots)))), levels, math.ceil(replicates / 2))


def split(design: ReplicateDesign, decoder: FaultDecoder, rng: Generator, deadline: float) -> Replicates:
    """Runs as many replicates as fit before `deadline`, and at least one batch of them."""
    found, began, count = Replicates(), decoder.now(), design.together
    while count > 0:
        _run_together(design, count, decoder, rng, deadline, found)
        count = min(design.together, int(found.count * (deadline - decoder.now()) / (decoder.now() - began)))
    return found


def _run_together(
    design: ReplicateDesign, count: int, decoder: FaultDecoder, rng: Generator, deadline: float, found: Replicates
) -> None:
    """Adds `count` replicates to `found`. They share the decoder's batches, and nothing else."""
    starts = []
    for _ in range(count):
        shards = decoder.failures(design.proposal, rng, decoder.shard_sizes(math.inf, design.shots))
        starts.append(decoder.faults.stacked([np.empty((0, 1), np.int64), *(sets for _, sets in shards if len(sets))]))
    owners = np.repeat(np.arange(count), [len(sets) for sets in starts])
    if not len(owners):
        found.add(count, np.empty(0))
        return
    chains = Chains.at(decoder.faults.stacked(starts), design.proposal)
    log_weights = -math.log(design.shots) - chains.log_ratios / design.levels
    for level in np.arange(design.levels - 1, 0, -1) / design.levels:
        if decoder.now() < deadline:  # past it, the chains stay where they are, and are only reweighted
            chains = chains.take(_resample(log_weights, owners, rng))
        for move in MOVES * _SWEEPS:
            if decoder.now() < deadline:
                chains = step(chains, move, level, design.proposal, decoder, rng)
        log_weights -= chains.log_ratios / design.levels
    values = np.exp(log_weights)
    found.add(count, np.bincount(owners, values).astype(np.float64))
    found.attribute(decoder.faults.weights(chains.sets), values)


def _resample(log_weights: Floats, owners: NDArray[np.int64], rng: Generator) -> NDArray[np.int64]:
    """Resamples each replicate systematically. Returns each chain's parent, and evens out `log_weights` in place."""
    parents = np.arange(len(owners))
    for owner in np.unique(owners):
        rows = np.flatnonzero(owners == owner)
        places = (rng.random() + np.arange(len(rows))) / len(rows)
        parents[rows] = rows[np.searchsorted(np.cumsum(softmax(log_weights[rows]))[:-1], places, "right")]
        log_weights[rows] = logsumexp(log_weights[rows]) - math.log(len(rows))
    return parents
