"""The size and confidence of a certificate, and what they let a search foresee."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from autotune.rates import ALPHA, lower_bound, rates
from autotune.records import Attempt
from autotune.study.binding import Study
from autotune.study.goal import Goal, unmet
from autotune.wording import words
from search_spaces.parameters import Config
from workloads.errors import BadInput

_MOST_UNITS = 10**15
_BENEFIT_OF_DOUBT = 0.1  # the chance that a candidate at the very limit is dropped on too few units


@dataclass(frozen=True)
class CertificatePlan:
    """One attempt at a certificate as it is planned: which count it bounds, on how many units, and at what level."""

    goal: Goal
    count: str
    number: int  # of the attempt
    units: int
    alpha: float
    max_count: int | None = None  # at which measuring stops, short of `units`

    @classmethod
    def of(cls, study: Study, number: int) -> Self:
        """Each attempt may be wrong half as often as the one before, so trying again cannot buy a pass."""
        assert study.goal.count is not None
        asked, alpha = study.definition.search.confirm_shots, ALPHA / 2 ** min(number - 1, 40)
        needed = cls(study.goal, study.goal.count, number, 1, alpha).needed_units
        plan = cls(study.goal, study.goal.count, number, asked or max(needed, study.description.units), alpha)
        return plan.stopping_at(study.definition.search.max_failures)

    def stopping_at(self, count: int | None) -> Self:
        """The plan that stops at `count`, or under requirements at the first higher count that is sure to miss them."""
        if count is not None and self.goal.count_requirements:
            missing = bisect.bisect(range(self.units + 1), False, key=lambda n: bool(self.unmet({}, n, self.units)))
            count = max(count, missing)
        return replace(self, max_count=count)

    @classmethod
    def is_as_asked(cls, study: Study, attempt: Attempt) -> bool:
        """Whether a stored attempt has the size that the study now asks for."""
        search = study.definition.search
        stored = cls(study.goal, attempt.count, attempt.number, attempt.units, attempt.alpha)
        stops_alike = stored.stopping_at(search.max_failures).max_count == attempt.max_count
        return stops_alike and search.confirm_shots in (None, attempt.units)

    @property
    def noun(self) -> str:
        return self.goal.unit_noun(self.count)

    @property
    def confidence(self) -> str:
        return f"{100 * (1 - self.alpha):.12g}%"

    @property
    def needed_units(self) -> int:
        """The fewest units with which a count of zero meets the requirements."""
        units = bisect.bisect(range(1, _MOST_UNITS), False, key=lambda units: not self.unmet({}, 0, units)) + 1
        return units if units < _MOST_UNITS else 1

    def check(self) -> None:
        """Raises BadInput if even a count of zero would miss the requirements on so few units."""
        if self.units < self.needed_units:
            later = f", the level of attempt {self.number}," if self.number > 1 else ""
            raise BadInput(
                f"[search] confirm_shots = {self.units:,} is too few: {' and '.join(self.unmet({}, 0, self.units))} "
                f"at {self.confidence}{later} needs {self.needed_units:,} {self.noun} even with no {self.count}; "
                f"set confirm_shots = {self.needed_units} or more, or relax the bound"
            )

    def floor_sentences(self, metrics: Mapping[str, float]) -> list[str]:
        """Says how many of the events in `metrics` no candidate could avoid, if any."""
        name = self.goal.metric(self.count).floor
        if name is None or not metrics.get(name):
            return []
        meaning = self.goal.metric(name).help.rstrip(".")
        source = f"{name} ({meaning})" if meaning else name
        return [f"Of its {metrics[self.count]:,.0f} {words(self.count)}, {metrics[name]:,.0f} are among the {source}."]

    def unmet(self, config: Config, count: float, units: int) -> dict[str, float]:
        """Returns the requirements that a certificate with `count` in `units` would miss, and by how much."""
        metrics = {self.count: count, **rates(self.goal.metric(self.count), count, units, self.alpha)}
        return unmet(self.goal.count_requirements, config, metrics)

    def foreseen(self, config: Config, count: float, seen: int, *, hopeful: bool) -> float:
        """How far a certificate would miss, going by `count` in `seen` units. `hopeful` takes a low estimate."""
        rate = lower_bound(count, seen, _BENEFIT_OF_DOUBT) if hopeful else count / max(seen, 1)
        expected = max(rate * self.units, count if seen <= self.units else 0)
        return sum(self.unmet(config, expected, self.units).values())

    def hopeless_count(self, config: Config, seen: int) -> int:
        """Returns the least count in `seen` units at which even a low estimate of the rate would miss."""
        return bisect.bisect(range(seen + 1), False, key=lambda n: self.foreseen(config, n, seen, hopeful=True) > 0)


def passed_attempt(study: Study, attempts: Sequence[Attempt], config: Config) -> Attempt | None:
    """Returns the newest of `attempts` that `config` has passed, at the size that the study now asks for."""
    passed = (each for each in reversed(attempts) if each.state == "passed" and each.parameters == config)
    return next((attempt for attempt in passed if CertificatePlan.is_as_asked(study, attempt)), None)
