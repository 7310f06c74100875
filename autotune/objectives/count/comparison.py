"""The finals of a count: a group-sequential sign test of the challenger against the incumbents, on new inputs."""

import itertools
import logging
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from autotune.measuring.count_table import CountTable, Totals, amplified_stream
from autotune.measuring.failure import Failure
from autotune.measuring.pooling import pool
from autotune.objectives.certificate.attempt import part_size, whole_part
from autotune.objectives.certificate.other_requirements import missed_requirements
from autotune.objectives.certificate.plan import CertificatePlan
from autotune.objectives.count.amplification import MULTIPLES, times
from autotune.objectives.count.evidence import CLEAR_TREND, LOOK_ALPHA, Evidence
from autotune.objectives.finals import Finals, successor
from autotune.records import Finalist, SampleRecord
from autotune.wording import assignments, count_text, words
from search_spaces.parameters import Config

FUTILITY_P = 0.25  # beyond its planned size, a comparison stops once its p-value is above this
MOST_UNSHARED = 200  # events at one multiple, which then give its log odds to about 0.15
DOUBTFUL_TREND = 0.5  # standard errors. From here up to a clear trend, more inputs may well change the choice.
IN_DOUBT = 4  # times the usual limit, to which a comparison goes on while a trend is doubtful
LEAST_EVENTS_ABOVE = 16  # at the next higher multiple, before a multiple is likely to give any

log = logging.getLogger("autotune")


@dataclass(eq=False)
class _Side:
    """One configuration in the comparison, with what it has measured so far."""

    config: Config
    samples: list[SampleRecord] = field(default_factory=list)  # of true inputs
    totals_at: dict[float, Totals] = field(default_factory=lambda: defaultdict(Totals))  # by multiple
    # Seconds a unit, by amplified multiple. The quickest part counts, since a small part mostly waits for its slowest
    # unit, and a larger one hides that wait.
    pace_at: dict[float, float] = field(default_factory=dict)
    error: str | None = None

    @property
    def totals(self) -> Totals:
        return self.totals_at[1]


class PairedComparison:
    """Compares the counts of a challenger and the incumbents, at the stated size and at each doubling of it.

    After an amplified search, each look also takes in the search's multiple and those below it. Its samples are
    stored, so it resumes after a kill.
    """

    def __init__(
        self, finals: Finals, plan: CertificatePlan, challenger: Config, incumbents: Sequence[Config], raced: CountTable
    ) -> None:
        self._finals, self._plan, self._study, self._raced = finals, plan, finals.study, raced
        self._multiples = [each for each in reversed(MULTIPLES) if 1 < each <= raced.amplification]
        self._incumbents = [_Side(config) for config in incumbents]
        self._challengers = [] if challenger in incumbents else [_Side(challenger)]
        self._sides = [*self._incumbents, *self._challengers]  # each must beat those before it
        self._parts: dict[float, list[int]] = defaultdict(list)  # their units, by multiple
        self._was_cut_off = False

    def run(self, true: CountTable) -> None:
        """Measures until true inputs show the order, or until more inputs are not likely to change the choice.

        True inputs go on to the certificate's size even where amplified ones are clear, since those may mislead. Only
        the time limit cuts an amplified comparison shorter.
        """
        stated = self._study.description.units
        planned = max(stated, self._plan.units)
        most = max(8 * stated, 2 * self._plan.units)
        stored = self._finals.store.samples(self._finals.record.id)
        if len(self._sides) > 1:
            largest = IN_DOUBT * most if self._multiples else most
            sizes = f"{len(self._sides)} configurations on {stated:,} to {largest:,} new {self._plan.noun}"
            also = f", true ones and at up to {times(true, self._multiples[0])}" if self._multiples else ""
            log.info(f"Finals: {sizes}{also}.")
        while (p_value := self._best_open_p_value()) is not None:
            limit = IN_DOUBT * most if self._a_trend_is_doubtful else most
            if self._units >= limit:
                return
            if self._units >= planned and (p_value > FUTILITY_P or self._trends_are_clear):
                return
            if self._is_out_of_time:
                self._was_cut_off = True
                return
            look = min(max(stated, 2 * self._units), planned if self._units < planned else limit)
            for above, multiple in zip([None, *self._multiples], self._multiples, strict=False):
                if self._is_worth_measuring(multiple, above):
                    self._extend(multiple, look, self._raced, stored)
            self._extend(1, look, true, stored)

    def disqualify(self) -> list[Config]:
        """Takes out, and returns, those that miss a requirement on the finals' true inputs."""
        disqualified = []
        for side in self._running():
            if missed := missed_requirements(self._study, side.config, side.samples):
                side.error = f"on {self._units:,} new {self._plan.noun}, it misses {' and '.join(missed)}."
                disqualified.append(side.config)
        return disqualified

    def preference(self) -> list[Config]:
        """The choice, and then the others by their counts. Those that failed are left out."""
        running = self._running()
        if not running:
            return []
        chosen = successor(
            [side for side in self._challengers if side in running],
            [side for side in self._incumbents if side in running],
            beats=lambda first, second: _evidence(first, second).is_shown,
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
                is_beaten = _evidence(chosen, side).is_shown
                finalists.append(Finalist(side.config, metrics, "beaten" if is_beaten else "tie", is_default))
        return finalists

    def failures(self) -> list[str]:
        """A sentence for each configuration that could not be measured, or was disqualified."""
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
        counts = "; ".join(f"{self._name(side)} had {count_text(side.totals.count, self._units)}" for side in running)
        heading = words(self._plan.count).capitalize()
        sentences.append(f"{heading} in the finals, on new {self._plan.noun}: {counts}.")
        sentences += self._amplified_counts(running)
        chosen = next((side for side in running if side.config == winner), None)
        challenger = next((side for side in self._challengers if side in running), None)
        if chosen and challenger and chosen is not challenger and not _evidence(challenger, chosen).is_shown:
            sentences.append(
                f"That is no evidence that the challenger has fewer, so {self._name(chosen)} stays. "
                + self._what_would_show(challenger, chosen)
            )
        elif chosen:
            sentences += self._extrapolation(chosen, running[: running.index(chosen)])
        return sentences

    def _amplified_counts(self, running: Sequence[_Side]) -> list[str]:
        """Returns a sentence for each multiple that was measured."""
        sentences = []
        for multiple in self._multiples:
            if units := sum(self._parts[multiple]):
                counts = " and ".join(count_text(side.totals_at[multiple].count, units) for side in running)
                sentences.append(f"At {times(self._raced, multiple)} they had {counts}.")
        return sentences

    def _extrapolation(self, chosen: _Side, displaced: Sequence[_Side]) -> list[str]:
        """Says so where the choice rests on amplified inputs."""
        found = [_evidence(chosen, other) for other in displaced]
        trends = [each.trend for each in found if each.is_shown and not each.is_shown_directly]
        if not trends:
            return []
        return [
            f"The true {self._plan.count} are too few to decide, so the winner's lead is an extrapolation: it is shown "
            f"on amplified {self._plan.noun}, and its trend leaves {min(trends):.1f} standard errors of it at the true "
            f"{self._raced.metric.amplified_by}."
        ]

    def _what_would_show(self, challenger: _Side, holder: _Side) -> str:
        if self._was_cut_off:
            return "The time ran out during the finals: allow more minutes, with more trials or --fresh."
        ours, theirs = challenger.totals.discordant(holder.totals)
        if ours < theirs:
            # By the normal approximation, the size at which this split lies 3.5 standard errors from even.
            units = max(2.0, 3.5**2 * (ours + theirs) / (theirs - ours) ** 2) * self._units
            rounded = round(units, 1 - int(math.log10(units)))
            return f"If its lead is real, confirm_shots = {rounded:.0f} would be likely to show it."
        if _evidence(challenger, holder).amplified_p_value <= LOOK_ALPHA:
            return f"Its lead on amplified {self._plan.noun} is not shown to last: raise confirm_shots to follow it."
        if ours == theirs == 0 and not self._multiples:
            return f"Evidence needs {self._plan.count} to compare: raise confirm_shots, or tune a noisier problem."
        return self._better_challenger

    @property
    def _better_challenger(self) -> str:
        return f"Evidence needs a better challenger: give the search more {self._plan.noun}, or more trials."

    @property
    def _units(self) -> int:
        """The true units so far."""
        return sum(self._parts[1])

    @property
    def _is_out_of_time(self) -> bool:
        """The first look is always finished."""
        return bool(self._multiples and self._units) and time.monotonic() >= self._finals.deadline

    @property
    def _trends_are_clear(self) -> bool:
        pairs = itertools.combinations(self._running(), 2)
        return bool(self._multiples) and all(abs(_evidence(*pair).trend) >= CLEAR_TREND for pair in pairs)

    @property
    def _a_trend_is_doubtful(self) -> bool:
        """Whether a side leads one before it by a trend that may be chance."""
        pairs = itertools.combinations(self._running(), 2)
        trends = (_evidence(later, earlier).trend for earlier, later in pairs)
        return bool(self._multiples) and any(DOUBTFUL_TREND <= trend < CLEAR_TREND for trend in trends)

    def _is_worth_measuring(self, multiple: float, above: float | None) -> bool:
        """The work moves down the multiples, as the higher ones have given what they can."""
        running = self._running()
        if above and sum(side.totals_at[above].count for side in running) < LEAST_EVENTS_ABOVE:
            return False
        return not self._trends_are_clear and not self._has_enough_events(multiple)

    def _has_enough_events(self, multiple: float) -> bool:
        """More events at a high multiple would only let it outweigh the lower ones, which say more of the true rate."""
        pairs = itertools.combinations(self._running(), 2)
        return multiple > 1 and all(sum(_evidence(*pair).unshared.get(multiple, ())) >= MOST_UNSHARED for pair in pairs)

    def _best_open_p_value(self) -> float | None:
        """Of the sides that may yet beat all before them on true inputs, the p-value of the one nearest to it."""
        running, open_p_values = self._running(), []
        for place, side in reversed(list(enumerate(running))):
            before = running[:place]
            if not before or any(_evidence(other, side).is_shown_directly for other in before):
                continue
            found = [_evidence(side, other) for other in before]
            if all(each.is_shown_directly for each in found):
                break
            open_p_values.append(max(each.p_value for each in found))
        return min(open_p_values, default=None)

    def _extend(self, multiple: float, units: int, paces: CountTable, stored: Sequence[SampleRecord]) -> None:
        """Brings every side up to `units` at this multiple, a part at a time."""
        parts = self._parts[multiple]
        while (left := units - sum(parts)) > 0 and not (self._is_out_of_time or self._has_enough_events(multiple)):
            slowest = [side.pace_at.get(multiple) or paces.seconds_per_unit(side.config) for side in self._running()]
            size = min(left, max(self._study.description.units, part_size(self._study, slowest)))
            for side in self._running():
                self._measure(side, multiple, len(parts), size, stored)
            parts.append(size)

    def _measure(self, side: _Side, multiple: float, part: int, units: int, stored: Sequence[SampleRecord]) -> None:
        stream = amplified_stream(self._finals.stream, multiple)
        wanted = stream, part, units, side.config
        alike = (each for each in stored if (each.stream, each.part, each.units, each.parameters) == wanted)
        try:
            sample = next(alike, None) or whole_part(
                self._finals, self._plan, side.config, stream, part, units, multiple
            )
        except Failure as failure:
            side.error = failure.error
        else:
            side.totals_at[multiple] = side.totals_at[multiple].plus(sample, self._plan.count)
            if multiple == 1:
                side.samples.append(sample)
            else:
                pace = sample.wall_seconds / units
                side.pace_at[multiple] = min(pace, side.pace_at.get(multiple, pace))

    def _running(self) -> list[_Side]:
        return [side for side in self._sides if side.error is None]

    def _name(self, side: _Side) -> str:
        if side.config == self._study.default:
            return "the default"
        if side in self._incumbents:
            return "the reigning winner"
        return f"the challenger ({assignments(self._study.searched(side.config))})"


def _evidence(first: _Side, second: _Side) -> Evidence:
    """The evidence for the first having fewer events."""
    return Evidence({each: totals.discordant(second.totals_at[each]) for each, totals in first.totals_at.items()})
