"""The first part of an estimate, which finds a proposal. Its shots are no part of the result, so they bias nothing."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from runners.rank import Rank
from workloads.relay.estimation.fault_decoder import FaultDecoder
from workloads.relay.estimation.faults import Floats, Sets
from workloads.relay.estimation.proposal import COUNTS, Proposal
from workloads.relay.estimation.replicates import Replicates

# Shares of the whole time: for each rung of the ladder, for each round of fitting, and for all of the pilot.
_RUNG_SHARE, _ROUND_SHARE, _PILOT_SHARE = 0.005, 0.025, 0.3
_RUNGS = [0, 1, 2, 3, *COUNTS[4::2].tolist()]  # the most faults that each plants
_ROUNDS = 8
_FAILURES_TO_START, _FAILURES_IN_A_ROUND = 12, 200


@dataclass(frozen=True)
class PilotRound:
    """What the team found under one proposal. `cost` is the time on the decoders' clocks, summed over the devices."""

    proposal: Proposal
    shots: int
    failing: Sets
    cost: float


class Pilot:
    """Plants more and more faults until shots fail, and then fits the proposal to the failures that matter most.

    All ranks call the same methods, and pool what they find, so they come to the same decisions.
    """

    def __init__(self, rank: Rank, decoder: FaultDecoder, rng: Generator, budget: float) -> None:
        self._rank, self._decoder, self._rng, self._budget = rank, decoder, rng, budget
        self.rounds: list[PilotRound] = []

    def run(self, proposal: Proposal, share: float, failures: int = _FAILURES_IN_A_ROUND) -> PilotRound:
        """Draws for this share of the whole time, or until the team has about so many failures."""
        decoder, began = self._decoder, self._decoder.now()
        shots, found, wanted = 0, [np.empty((0, 1), np.int64)], failures / self._rank.size
        sizes = itertools.takewhile(lambda _: wanted > 0, decoder.shard_sizes(began + share * self._budget))
        for size, failing in decoder.failures(proposal, self._rng, sizes):
            shots, wanted = shots + size, wanted - len(failing)
            if len(failing):
                found.append(failing)
        counts, sets, costs = zip(*self._rank.gather((shots, found, decoder.now() - began)), strict=True)
        self.rounds.append(
            PilotRound(proposal, sum(counts), decoder.faults.stacked([*itertools.chain(*sets)]), sum(costs))
        )
        return self.rounds[-1]

    def find_failures(self) -> bool:
        """Climbs the ladder of planted faults, and returns whether anything failed."""
        for fewer, most in itertools.pairwise(_RUNGS):
            if self.failures >= _FAILURES_TO_START or self._is_late(_PILOT_SHARE):
                break
            self.run(Proposal.planting(self._decoder.faults, fewer + 1, most), _RUNG_SHARE, _FAILURES_TO_START)
        return self.failures > 0

    def refine(self) -> None:
        """Alternates between fitting and drawing, which moves the proposal towards ever likelier failures."""
        for _ in range(_ROUNDS):
            if not self._is_late(_PILOT_SHARE):
                self.run(self.proposal(), _ROUND_SHARE)

    def proposal(self, leaders: int = 4) -> Proposal:
        """Fits a proposal to all failures so far. The likeliest `leaders` count alike, so that none decides alone."""
        sets, values = self._weighted_failures()
        cap = np.sort(values)[-leaders:][0]
        return Proposal.fitted(self._decoder.faults, sets, np.minimum(values / cap, 1))

    def replicates(self) -> Replicates:
        """Returns all its shots as one importance sample."""
        pooled = Replicates()
        pooled.add(sum(each.shots for each in self.rounds), self._weighted_failures()[1])
        return pooled

    @property
    def failures(self) -> int:
        """How many it has found."""
        return sum(len(each.failing) for each in self.rounds)

    def _is_late(self, share: float) -> bool:
        return math.fsum(each.cost for each in self.rounds) > share * self._budget * self._rank.size

    def _weighted_failures(self) -> tuple[Sets, Floats]:
        """Returns every failing set, and its importance weight under all rounds' mixture (the balance heuristic)."""
        faults = self._decoder.faults
        sets = faults.stacked([each.failing for each in self.rounds])
        shares = np.average([each.proposal.shares for each in self.rounds], 0, [each.shots for each in self.rounds])
        return sets, np.exp(-np.minimum(Proposal(faults, shares).log_ratios(sets), 700))
