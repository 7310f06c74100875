"""Racing on a rare count: duels with the leader on the same inputs, which double while the challenger keeps up."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from autotune.measuring.bench import Bench, Failure, OutOfTime
from autotune.measuring.pooling import pool, standard_errors, timings
from autotune.objectives.count.table import Ledger, Tally
from autotune.objectives.objective import Finish, Heat, Race
from autotune.objectives.timing.racing import STREAM
from autotune.records import SampleRecord, TrialRecord
from autotune.study.binding import Study
from autotune.study.goal import unmet
from search_spaces.parameters import Config
from workloads.contract import Effort

TIE_WEIGHT = 25  # a tie-breaker that is 4% higher than the rival's counts as one more event
LEAST_EVENTS = 4  # added to both sides of a duel, so that a few events make no large ratio
TIE_SPREAD = 2.0  # of one unit's tie-breaker, relative to the mean: a few hard units make up much of it
HOPELESS = 2.0  # times the rival's cost
KEPT_SHARE = 1 / 3  # of the candidates on a rung
TELLING_EVENTS = 8  # with fewer, a place among the candidates on a rung is mostly luck
SHORTLIST = 4
DOUBT = 0.75  # a challenger goes on while it is behind by less than this many standard errors
SPACING = 0.05  # of a real parameter's range. Nearer candidates cost a full race, and a count cannot tell them apart.


class CountRace(Race):
    """A score is the leader's plus the log of the cost relative to it, so that scores from all rungs compare."""

    def __init__(self, study: Study, ledger: Ledger, keep: Callable[[Sequence[SampleRecord]], None]) -> None:
        self._goal, self._ledger, self._keep = study.goal, ledger, keep
        self._prunes = study.definition.search.sampler != "grid"
        self._leaders: list[TrialRecord] = []  # each better than the one before
        self._finished = 0

    def catch_up(self, bench: Bench, deadline: float) -> None:
        while self._leaders:
            try:
                self._reach(bench, self._leaders[-1].parameters, self._highest_rung(), deadline)
                return
            except Failure as failure:
                if failure.cause == "interrupted":
                    raise
                self._leaders.pop()

    def run(self, heat: Heat) -> Finish:
        ledger, highest = self._ledger, self._highest_rung()
        leader = self._leaders[-1] if self._leaders else None
        ratio, luck, pruned = 1.0, 0.0, False
        for rung in range(highest + 1):
            rival = ledger.known(leader.parameters, rung) if leader else None
            try:
                if leader is None or rival is None:
                    ledger.reach(heat, rung)
                    continue
                limits = self._limits(heat.config, leader.parameters, rival) if self._prunes else None
                tally = ledger.reach(heat, rung, limits)
            except OutOfTime:
                if not rung:
                    raise
                pruned = True
                break
            rival = self._without_luck(leader.parameters, rival)
            ratio = self._ratio(heat.config, tally, leader.parameters, rival)
            luck = math.sqrt(tally.count + rival.count) / self._cost(leader.parameters, rival)
            if tally.cut_short or (rung < highest and self._is_behind(ratio, luck, rung, leader.parameters, rival)):
                pruned = True
                break
        metrics = pool([*ledger.samples(heat.config), *(s for s in heat.samples if s.cut_short)], self._goal)
        timed = []
        if self._goal.is_timed:  # a requirement on speed, for which only whole timings count
            timed = [] if pruned else [heat.take(STREAM, part, Effort()) for part in range(3)]
            metrics = {name: value for name, value in metrics.items() if name not in timings(metrics, self._goal)}
            metrics |= timings(pool(timed, self._goal), self._goal)
        violation = sum(unmet(self._goal.other_requirements, heat.config, metrics).values())
        # A new leader is credited without its luck, or a line of lucky ones would leave all earlier trials far behind.
        gap = math.log(ratio)
        score = (leader.scores[0] if leader else 0.0) + (gap if gap >= 0 else min(gap + luck, gap / 4))
        return Finish([score], metrics, pruned, violation, standard_errors(timed, self._goal))

    def observe(self, trial: TrialRecord, samples: Sequence[SampleRecord]) -> None:
        self._finished += 1
        leads = not self._leaders or trial.scores[0] < self._leaders[-1].scores[0]
        if leads and trial.state == "complete" and not trial.violation:
            self._leaders.append(trial)

    def closing_seconds(self) -> tuple[float, float]:
        if not self._leaders:
            return 0.0, 0.0
        ledger = self._ledger
        units = ledger.units(ledger.top)
        return 0.0, ledger.seconds_per_unit(self._leaders[-1].parameters) * (
            SHORTLIST * units + 2 * min(units, max(0, ledger.terms.units - units))
        )

    def ranking(self, bench: Bench, shortlist: Sequence[Config], deadline: float) -> list[Config]:
        """Best first. All get the stated units; where the certificate is larger, the better half get as many again."""
        ledger, field = self._ledger, list(shortlist)
        dropped: list[Config] = []
        rungs = [ledger.top, ledger.top + 1] if ledger.terms.units > ledger.units(ledger.top) else [ledger.top]
        with suppress(OutOfTime):
            for rung in rungs:
                if len(field) > 1:
                    field = self._sorted(bench, field, rung, deadline)
                    field, dropped = field[: (len(field) + 1) // 2], field[(len(field) + 1) // 2 :] + dropped
        return field + dropped

    def _sorted(self, bench: Bench, field: list[Config], rung: int, deadline: float) -> list[Config]:
        """The first that can be measured is the yardstick. Those that fail are left out."""
        ratios: list[tuple[float, Config]] = []
        for config in field:
            with suppress(Failure):
                if not ratios:
                    yardstick, rival = config, self._reach(bench, config, rung, deadline)
                tally = self._reach(bench, config, rung, deadline, self._limits(config, yardstick, rival))
                ratios.append((self._ratio(config, tally, yardstick, rival), config))
        return [config for _, config in sorted(ratios, key=lambda pair: pair[0])]

    def _reach(
        self, bench: Bench, config: Config, rung: int, deadline: float, limits: dict[str, float] | None = None
    ) -> Tally:
        heat = Heat(bench, config, deadline=deadline)
        try:
            return self._ledger.reach(heat, rung, limits)
        finally:
            self._keep(heat.samples)

    def _highest_rung(self) -> int:
        """It rises with the number of trials: the early ones are mostly poor, and poor ones are slow."""
        top = self._ledger.top
        return min(top, (self._finished + 1).bit_length() - 1) if self._prunes else top

    def _is_behind(self, ratio: float, luck: float, rung: int, leader: Config, rival: Tally) -> bool:
        within_noise = rival.count < TELLING_EVENTS and math.log(ratio) < TIE_SPREAD / math.sqrt(rival.units)
        if not self._prunes or math.log(ratio) <= DOUBT * luck or within_noise:
            return False
        peers = [self._ratio(config, tally, leader, rival) for config, tally in self._ledger.all_at(rung)]
        return sum(peer < ratio for peer in peers) >= KEPT_SHARE * len(peers)

    def _ties_compare(self, config: Config, other: Config, rival: Tally) -> bool:
        return rival.tie > 0 and all(config.get(n) == other.get(n) for n in self._ledger.metric.tie_breaker_within)

    def _without_luck(self, leader: Config, tally: Tally) -> Tally:
        """A leader was chosen partly for these inputs. Where it did worse on later ones, half of that counts here."""
        seen = self._ledger.widest(leader)
        return replace(tally, count=max(tally.count, (tally.count + seen.count * tally.units / seen.units) / 2))

    def _tie_weight(self, rival: Config) -> float:
        """It fades where the stated units would hold enough events to decide alone. A tie-breaker can mislead: a
        decoder that soon converges on wrong answers has few iterations."""
        ledger = self._ledger
        seen = ledger.widest(rival)
        expected = seen.count * ledger.units(ledger.top) / max(seen.units, 1)
        return TIE_WEIGHT * min(1.0, TIE_WEIGHT / max(expected, 1)) ** 2

    def _cost(self, config: Config, tally: Tally) -> float:
        """Of a rival, in events."""
        return tally.count + max(self._tie_weight(config), LEAST_EVENTS)

    def _ratio(self, config: Config, tally: Tally, other: Config, rival: Tally) -> float:
        scale = rival.units / max(tally.units, 1)
        tie = scale * tally.tie / rival.tie if self._ties_compare(config, other, rival) else 1.0
        excess = scale * tally.count - rival.count + self._tie_weight(other) * (tie - 1)
        ratio = 1 + excess / self._cost(other, rival)
        return max(ratio, HOPELESS if tally.cut_short else 1e-3)

    def _limits(self, config: Config, other: Config, rival: Tally) -> dict[str, float]:
        """The totals at which either the count or the tie-breaker makes `config` hopeless."""
        cost = HOPELESS * (rival.count + TIE_WEIGHT)
        limits = {self._ledger.terms.count: cost - TIE_WEIGHT}
        if self._ledger.metric.tie_breaker and self._ties_compare(config, other, rival):
            limits[self._ledger.metric.tie_breaker] = rival.tie * cost / TIE_WEIGHT
        return limits
