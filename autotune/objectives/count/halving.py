"""The pruning rule for counts: asynchronous successive halving (Li et al., 2020) with a paired test.

Every candidate meets the leader on the same inputs, in rungs that double. At each rung the best third go on, and so
does any other that the count cannot separate from the leader. Two counts are separated when they differ by more than
one standard error of McNemar's statistic, which is the root of the number of events that only one of them had.
"""

import math
from collections.abc import Sequence

from autotune.measuring.count_table import CountTable, Totals
from autotune.measuring.failure import OutOfTime
from autotune.measuring.measurement import Measurement
from search_spaces.parameters import Config

KEPT_SHARE = 1 / 3  # of the candidates on a rung
HOPELESS_TIE_BREAKER = 2.0  # times the leader's


def standard_error(first: Totals, second: Totals) -> float:
    """The standard error of the difference between two counts on the same inputs."""
    return math.sqrt(sum(first.discordant(second)))


def is_separated(first: Totals, second: Totals) -> bool:
    """Returns whether two counts on the same inputs differ by more than a standard error."""
    return abs(first.count - second.count) > standard_error(first, second)


class SuccessiveHalving:
    """Compares candidates with a leader on the rungs of one table of counts."""

    def __init__(self, table: CountTable) -> None:
        self._table = table

    def climb(
        self, measurement: Measurement, leader: Config, highest: int, *, prunes: bool, lead: int
    ) -> tuple[float, bool]:
        """Takes a candidate up the rungs against the leader.

        Args:
            measurement: The candidate's.
            leader: The best so far, which has been measured up to `highest`.
            highest: The last rung.
            prunes: Whether the candidate may be dropped on the way.
            lead: The tie-breaker cannot drop a candidate that may still end this many events ahead of the leader.

        Returns:
            Its `gap` to the leader on the last rung that it reached, and whether it was dropped.
        """
        table, config, gap = self._table, measurement.config, 0.0
        count_so_far = 0.0
        for rung in range(highest + 1):
            rival = table.known(leader, rung)
            if rival is None:  # another team's trial has just raised the highest rung
                return gap, False
            limits = {table.count: hopeless_count(rival.count)}
            if self._has_tie_breaker(config, leader, rival) and table.widest(leader).count - count_so_far < lead:
                limits[table.metric.tie_breaker or ""] = HOPELESS_TIE_BREAKER * rival.tie_breaker
            try:
                totals = table.reach(measurement, rung, limits if prunes else None)
            except OutOfTime:
                if rung == 0:
                    raise
                return gap, True
            gap, count_so_far = self.gap(config, totals, leader, rival), totals.count
            if totals.cut_short:
                return gap, True
            if prunes and rung < highest and gap > 0 and not self._is_in_best_third(gap, leader, rung):
                is_behind_on_count = totals.count > rival.count and is_separated(totals, rival)
                if is_behind_on_count or table.widest(leader).count - totals.count < lead:
                    return gap, True
        return gap, False

    def gap(self, config: Config, totals: Totals, leader: Config, rival: Totals) -> float:
        """How far a candidate is behind the leader, as the log of a ratio. It is negative where it is ahead.

        The count decides. The tie-breaker orders only what the count cannot separate, and its say shrinks with the
        count's own relative error, so that it never outweighs what more inputs would show.
        """
        scale = rival.units / max(totals.units, 1)  # above 1 where the candidate was stopped early
        tie_gap = 0.0
        if self._has_tie_breaker(config, leader, rival) and totals.tie_breaker > 0:
            tie_gap = math.log(scale * totals.tie_breaker / rival.tie_breaker)
        if totals.cut_short:
            return max(math.log((scale * totals.count + 1) / (rival.count + 1)), tie_gap, 1e-3)
        error = standard_error(totals, rival)
        if not is_separated(totals, rival):
            if not tie_gap:
                return math.log((totals.count + 1) / (rival.count + 1))
            return tie_gap * min(1.0, math.hypot(error, 1) / (rival.count + 1))
        # A lead is credited less one standard error, or a line of lucky leaders would leave earlier trials far behind.
        credited = totals.count + error if totals.count < rival.count else totals.count
        return math.log((credited + 1) / (rival.count + 1))

    def best_first(self, configs: Sequence[Config], rung: int) -> list[Config]:
        """Orders those that have reached `rung`, by Breiman's one-standard-error rule.

        The first is the one with the lowest tie-breaker, of those that the count cannot separate from the fewest.
        """
        left = [(config, totals) for config in configs if (totals := self._table.known(config, rung))]
        ordered = []
        while left:
            fewest, rival = min(left, key=lambda each: each[1].count)
            best = min(left, key=lambda each: self.gap(each[0], each[1], fewest, rival))
            ordered.append(best[0])
            left.remove(best)
        return ordered

    def _is_in_best_third(self, gap: float, leader: Config, rung: int) -> bool:
        rival = self._table.known(leader, rung)
        assert rival is not None
        peers = [self.gap(config, totals, leader, rival) for config, totals in self._table.all_at(rung)]
        return sum(peer < gap for peer in peers) < KEPT_SHARE * len(peers)

    def _has_tie_breaker(self, config: Config, leader: Config, rival: Totals) -> bool:
        within = self._table.metric.tie_breaker_within
        return rival.tie_breaker > 0 and all(config.get(name) == leader.get(name) for name in within)


def hopeless_count(leaders: float) -> float:
    """The count that is two standard errors behind the leader's, even if the two share no event."""
    return leaders + 2 + 2 * math.sqrt(2 * leaders + 1)
