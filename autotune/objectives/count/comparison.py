"""The finals of a count: a group-sequential sign test of the challenger against the incumbents, on new inputs."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from autotune.measuring.count_table import CountTable, Totals
from autotune.measuring.failure import Failure
from autotune.measuring.pooling import pool
from autotune.objectives.certificate.attempt import part_size, whole_part
from autotune.objectives.certificate.plan import CertificatePlan
from autotune.objectives.finals import Finals, successor
from autotune.rates import sign_test
from autotune.records import Finalist, SampleRecord
from autotune.wording import assignments
from search_spaces.parameters import Config

LOOK_ALPHA = 0.004  # the one-sided p-value that each look asks for. Eight events to none reach it.
FUTILITY_P = 0.25  # beyond its planned size, a comparison stops once its p-value is above this

log = logging.getLogger("autotune")


@dataclass(eq=False)
class _Side:
    """One configuration in the comparison, with what it has measured so far."""

    config: Config
    samples: list[SampleRecord] = field(default_factory=list)
    totals: Totals = field(default_factory=Totals)
    error: str | None = None


class PairedComparison:
    """Compares the counts of a challenger and the incumbents, at the stated size and at each doubling of it.

    Its samples are stored, so it resumes after a kill.
    """

    def __init__(self, finals: Finals, plan: CertificatePlan, challenger: Config, incumbents: Sequence[Config]) -> None:
        self._finals, self._plan, self._study = finals, plan, finals.study
        self._incumbents = [_Side(config) for config in incumbents]
        self._challengers = [] if challenger in incumbents else [_Side(challenger)]
        self._sides = [*self._incumbents, *self._challengers]  # each must beat those before it
        self._units = 0

    def run(self, table: CountTable) -> None:
        """Measures until the order is shown, or until more inputs are not likely to show it."""
        stated, stream = self._study.description.units, self._finals.stream
        planned = max(stated, self._plan.units)
        most = max(8 * stated, 2 * self._plan.units)
        largest = max(stated, part_size(self._study, [table.seconds_per_unit(side.config) for side in self._sides]))
        stored = self._finals.store.samples(self._finals.record.id, stream)
        if len(self._sides) > 1:
            log.info(f"Finals: {len(self._sides)} configurations on {stated:,} to {most:,} new {self._plan.noun}.")
        part = 0
        while (p_value := self._best_open_p_value()) is not None and self._units < most:
            if self._units >= planned and p_value > FUTILITY_P:
                return
            look = min(max(stated, 2 * self._units), planned if self._units < planned else most)
            while self._units < look:
                units = min(largest, look - self._units)
                for side in self._running():
                    self._measure(side, stream, part, units, stored)
                part, self._units = part + 1, self._units + units

    def preference(self) -> list[Config]:
        """The choice, and then the others by their counts. Those that failed are left out."""
        running = self._running()
        if not running:
            return []
        chosen = successor(
            [side for side in self._challengers if side in running],
            [side for side in self._incumbents if side in running],
            beats=lambda first, second: _p_value(first, second) <= LOOK_ALPHA,
            looks_no_worse=lambda first, second: first.totals.count <= second.totals.count,
        )
        return [side.config for side in sorted(running, key=lambda side: (side is not chosen, side.totals.count))]

    def finalists(self, winner: Config) -> list[Finalist]:
        chosen = next((side for side in self._sides if side.config == winner), None)
        if chosen is None or not self._units:
            return []
        finalists = []
        for side in sorted(self._sides, key=lambda side: side is not chosen):
            is_default, metrics = side.config == self._study.default, pool(side.samples, self._study.goal)
            if side.error:
                finalists.append(Finalist(side.config, {}, "failed", is_default, error=side.error))
            elif side is chosen:
                finalists.append(Finalist(side.config, metrics, "winner", is_default))
            else:
                is_beaten = _p_value(chosen, side) <= LOOK_ALPHA
                finalists.append(Finalist(side.config, metrics, "beaten" if is_beaten else "tie", is_default))
        return finalists

    def failures(self) -> list[str]:
        """A sentence for each configuration that could not be measured."""
        return [f"In the finals, {self._name(side)} failed: {side.error}" for side in self._sides if side.error]

    def lack_of_challenger(self, leader: Config, count: float) -> list[str]:
        """Says what would give evidence, where the search's `leader`, which had `count` there, is an incumbent."""
        holder = next((side for side in self._incumbents if side.config == leader), None)
        if holder is None:
            return []
        cure = self._better_challenger
        if not count:
            cure = f"Evidence needs {self._plan.count} to compare: raise {self._plan.noun}, or tune a noisier problem."
        return [f"No trial did better than {self._name(holder)} in the search, so there was no challenger. {cure}"]

    def verdict(self, winner: Config) -> list[str]:
        sentences, running = self.failures(), self._running()
        if len(running) < 2 or not self._units:
            return sentences
        counts = "; ".join(f"{self._name(side)} had {side.totals.count:,.0f}" for side in running)
        sentences.append(
            f"{self._plan.count.capitalize()} in the finals, on {self._units:,} new {self._plan.noun}: {counts}."
        )
        holder = next((side for side in self._incumbents if side.config == winner), None)
        challenger = next((side for side in self._challengers if side in running), None)
        if holder and challenger and _p_value(challenger, holder) > LOOK_ALPHA:
            sentences.append(
                f"That is no evidence that the challenger has fewer, so {self._name(holder)} stays. "
                + self._what_would_show(challenger, holder)
            )
        return sentences

    def _what_would_show(self, challenger: _Side, holder: _Side) -> str:
        ours, theirs = challenger.totals.discordant(holder.totals)
        if ours < theirs:
            # By the normal approximation, the size at which this split lies 3.5 standard errors from even.
            units = max(2.0, 3.5**2 * (ours + theirs) / (theirs - ours) ** 2) * self._units
            rounded = round(units, 1 - int(math.log10(units)))
            return f"If its lead is real, confirm_shots = {rounded:.0f} would be likely to show it."
        if ours == theirs == 0:
            return f"Evidence needs {self._plan.count} to compare: raise confirm_shots, or tune a noisier problem."
        return self._better_challenger

    @property
    def _better_challenger(self) -> str:
        return f"Evidence needs a better challenger: give the search more {self._plan.noun}, or more trials."

    def _best_open_p_value(self) -> float | None:
        """Of the sides that may yet beat all those before them, the p-value of the one that is nearest to it."""
        running, open_p_values = self._running(), []
        for place, side in reversed(list(enumerate(running))):
            before = running[:place]
            if not before or any(_p_value(other, side) <= LOOK_ALPHA for other in before):
                continue
            weakest = max(_p_value(side, other) for other in before)
            if weakest <= LOOK_ALPHA:
                break
            open_p_values.append(weakest)
        return min(open_p_values, default=None)

    def _measure(self, side: _Side, stream: str, part: int, units: int, stored: Sequence[SampleRecord]) -> None:
        alike = (each for each in stored if (each.part, each.units, each.parameters) == (part, units, side.config))
        try:
            sample = next(alike, None) or whole_part(self._finals, self._plan, side.config, stream, part, units)
        except Failure as failure:
            side.error = failure.error
        else:
            side.samples.append(sample)
            side.totals = side.totals.plus(sample, self._plan.count)

    def _running(self) -> list[_Side]:
        return [side for side in self._sides if side.error is None]

    def _name(self, side: _Side) -> str:
        if side.config == self._study.default:
            return "the default"
        if side in self._incumbents:
            return "the reigning winner"
        return f"the challenger ({assignments(self._study.searched(side.config))})"


def _p_value(first: _Side, second: _Side) -> float:
    """The one-sided p-value for the first having fewer events."""
    return sign_test(*first.totals.discordant(second.totals))
