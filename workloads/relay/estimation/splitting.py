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
from workloads.relay.estimation.faults import Floats
from workloads.relay.estimation.judge import Judge
from workloads.relay.estimation.pilot import Round
from workloads.relay.estimation.proposal import Proposal
from workloads.relay.estimation.replicates import Replicates

_REPLICATES = 12  # that the team aims for
_SWEEPS = 2  # of all the moves, at each level
_MOST_CHAINS = 1024  # in a replicate, on average; any further time goes to further replicates
_TIMED_CHAINS = 48


@dataclass(frozen=True)
class Plan:
    """The design of a replicate, which is fixed before the first one starts."""

    proposal: Proposal
    shots: int
    levels: int
    together: int  # the replicates whose chains a device decodes as one batch

    @classmethod
    def of(cls, trial: Round, rank: Rank, judge: Judge, rng: Generator, deadline: float) -> Self:
        """Sizes the replicates from a round of the pilot that had failures, and from the time that moves take."""
        chains = Chains.at(trial.failing, trial.proposal)
        levels = max(2, math.ceil(2 * chains.log_ratios.std()))  # the weights then spread by about e^½ at a level
        chains, began = chains.take(np.arange(min(len(chains.sets), _TIMED_CHAINS))), judge.now()
        for move in MOVES:
            chains = step(chains, move, 0.5, trial.proposal, judge, rng)
        chain_cost = (judge.now() - began) / len(chains.sets) * _SWEEPS * (levels - 1)
        failing_share = len(trial.failing) / trial.shots
        shot_cost = trial.cost / trial.shots + failing_share * chain_cost
        replicates = math.ceil(_REPLICATES / rank.size)
        shots = min(0.8 * (deadline - judge.now()) / replicates / shot_cost, _MOST_CHAINS / failing_share)
        return cls(trial.proposal, max(1, int(min(rank.gather(shots)))), levels, math.ceil(replicates / 2))


def split(plan: Plan, judge: Judge, rng: Generator, deadline: float) -> Replicates:
    """Runs as many replicates as fit before `deadline`, and at least one batch of them."""
    found, began, count = Replicates(), judge.now(), plan.together
    while count > 0:
        _run_together(plan, count, judge, rng, deadline, found)
        count = min(plan.together, int(found.count * (deadline - judge.now()) / (judge.now() - began)))
    return found


def _run_together(plan: Plan, count: int, judge: Judge, rng: Generator, deadline: float, found: Replicates) -> None:
    """Adds `count` replicates to `found`. They share the decoder's batches, and nothing else."""
    starts = []
    for _ in range(count):
        shards = judge.failures(plan.proposal, rng, judge.shard_sizes(math.inf, plan.shots))
        starts.append(judge.faults.stacked([np.empty((0, 1), np.int64), *(sets for _, sets in shards if len(sets))]))
    owners = np.repeat(np.arange(count), [len(sets) for sets in starts])
    if not len(owners):
        found.add(count, np.empty(0))
        return
    chains = Chains.at(judge.faults.stacked(starts), plan.proposal)
    log_weights = -math.log(plan.shots) - chains.log_ratios / plan.levels
    for level in np.arange(plan.levels - 1, 0, -1) / plan.levels:
        if judge.now() < deadline:  # past it, the chains stay where they are, and are only reweighted
            chains = chains.take(_resample(log_weights, owners, rng))
        for move in MOVES * _SWEEPS:
            if judge.now() < deadline:
                chains = step(chains, move, level, plan.proposal, judge, rng)
        log_weights -= chains.log_ratios / plan.levels
    values = np.exp(log_weights)
    found.add(count, np.bincount(owners, values).astype(np.float64))
    found.attribute(judge.faults.weights(chains.sets), values)


def _resample(log_weights: Floats, owners: NDArray[np.int64], rng: Generator) -> NDArray[np.int64]:
    """Resamples each replicate systematically. Returns each chain's parent, and evens out `log_weights` in place."""
    parents = np.arange(len(owners))
    for owner in np.unique(owners):
        rows = np.flatnonzero(owners == owner)
        places = (rng.random() + np.arange(len(rows))) / len(rows)
        parents[rows] = rows[np.searchsorted(np.cumsum(softmax(log_weights[rows]))[:-1], places, "right")]
        log_weights[rows] = logsumexp(log_weights[rows]) - math.log(len(rows))
    return parents
