"""Choosing among counting, importance sampling and splitting, and running the choice on a team."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from runners.rank import Rank
from workloads.relay.estimation.fault_decoder import FaultDecoder
from workloads.relay.estimation.pilot import Pilot
from workloads.relay.estimation.proposal import Proposal
from workloads.relay.estimation.replicates import Replicates, binomial_interval
from workloads.relay.estimation.result import Estimate
from workloads.relay.estimation.splitting import ReplicateDesign, split
from workloads.relay.experiment.tally import ShotStream, host_tallies
from workloads.relay.problem import Problem

ENOUGH = 10_000  # effective failures, which fix a rate to 2%; more time is then not used
_TRUE_SHOTS_SHARE, _DESIGN_SHARE, _PRUNING_SHARE = 0.025, 0.03, 0.02  # of the whole time
_COUNTABLE = 8  # failures in the first true shots, which promise some 300 in the whole time
# Splitting takes over where the pilot's weights have a heavier tail than this, and failures come cheaply enough.
_HEAVY_TAIL, _FAILURES_TO_SPLIT = 3.0, 300
_SPLITTING_LEADERS = 32  # which give a heavier proposal, and so more chains
_BOUND_TAIL = 0.001


def estimate_rate(
    rank: Rank, decoder: FaultDecoder, problem: Problem, budget: float, seed: int, method: str
) -> Estimate:
    """Estimates the failure rate. Every rank calls it, and gets the team's estimate.

    Args:
        rank: This process's place in the team.
        decoder: This rank's decoder of `problem`, warmed up.
        problem: Unless its model is exact and has noise, Stim's or the model's own shots are counted.
        budget: How long to take, on the decoder's clock.
        seed: Picks the random numbers.
        method: "auto", or one of `METHODS`. Where not even planted faults fail, true shots are counted.
    """
    rank.gather(None)  # so that no clock runs while another rank still compiles
    rng, end = np.random.default_rng([seed, rank.index]), decoder.begin(budget)
    deadline, bound = end - _PRUNING_SHARE * budget, 1.0
    proposal, pilot = Proposal.planting(decoder.faults, 0, 0), Pilot(rank, decoder, rng, budget)
    if not problem.exact or not decoder.faults.mean_faults:
        return _pooled(rank, decoder, _count_circuit(rank, decoder, problem, rng, end), "counting", bound)

    if method != "counting":
        true = pilot.run(proposal, _TRUE_SHOTS_SHARE, _COUNTABLE)
        bound = binomial_interval(len(true.failing), true.shots, _BOUND_TAIL)[1]
        if (method == "auto" and len(true.failing) >= _COUNTABLE) or not pilot.find_failures():
            method = "counting"
    if method != "counting":
        pilot.refine()
        if method == "auto":
            splits = pilot.failures >= _FAILURES_TO_SPLIT and pilot.replicates().tail_index > _HEAVY_TAIL
            method = "splitting" if splits else "importance sampling"
        proposal = pilot.proposal()

    if method == "splitting":
        pilot.run(pilot.proposal(_SPLITTING_LEADERS), _DESIGN_SHARE)
        pilot_round = max(reversed(pilot.rounds), key=lambda each: min(len(each.failing), _COUNTABLE))
        found = split(ReplicateDesign.of(pilot_round, rank, decoder, rng, deadline), decoder, rng, deadline)
    else:
        found = _sample(rank, decoder, proposal, rng, deadline)
    decoder.prune_lightest(end)
    return _pooled(rank, decoder, found, method, bound)


def _shard_sizes(rank: Rank, decoder: FaultDecoder, found: Replicates, deadline: float) -> Iterator[int]:
    return itertools.takewhile(lambda _: found.effective * rank.size < ENOUGH, decoder.shard_sizes(deadline))


def _sample(rank: Rank, decoder: FaultDecoder, proposal: Proposal, rng: Generator, deadline: float) -> Replicates:
    """Runs importance sampling, which under the true noise is counting."""
    found = Replicates()
    for shots, failing in decoder.failures(proposal, rng, _shard_sizes(rank, decoder, found, deadline)):
        values = np.exp(-proposal.log_ratios(failing)) if len(failing) else np.empty(0)
        found.add(shots, values)
        found.attribute(decoder.faults.weights(failing), values)
    return found


def _count_circuit(rank: Rank, decoder: FaultDecoder, problem: Problem, rng: Generator, deadline: float) -> Replicates:
    """Counts on the problem's own shots, whose faults are not known."""
    from workloads.relay.experiment.sampling import shot_source  # which loads Numba

    found = Replicates()
    bounds = itertools.accumulate(_shard_sizes(rank, decoder, found, deadline), initial=0)
    parts = itertools.starmap(np.arange, itertools.pairwise(bounds))
    stream = ShotStream(shot_source(problem), int(rng.integers(2**63)), parts, 2**62, True, False)
    for tally in host_tallies(decoder.engine, stream, lambda: False):
        decoder.note_work(tally.answered, tally.iterations)
        found.add(tally.answered, np.ones(np.count_nonzero(tally.wrong | ~tally.decoded.converged)))
    return found


def _pooled(rank: Rank, decoder: FaultDecoder, found: Replicates, method: str, bound: float) -> Estimate:
    """Returns the team's result. `bound` is what the pilot's true shots allow, and caps the interval."""
    parts, shots, lightest = zip(*rank.gather((found, decoder.shots, decoder.lightest)), strict=True)
    whole = Replicates.merged(parts)
    rate = min(whole.mean, 1.0)
    if method == "counting":
        low, high = binomial_interval(whole.total, whole.count)
    else:
        low, high = whole.interval()
        high = min(high, bound) if rate < bound else high
    weights = {weight: value / whole.total for weight, value in sorted(whole.by_weight.items())}
    best = min((each for each in lightest if each is not None), key=len, default=None)
    return Estimate(rate, low, high, method, whole.count, whole.effective, sum(shots), weights, best)
