"""Every candidate's count on the same inputs, taken in parts that double."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count as counting

from autotune.objectives.count.plan import Terms
from autotune.objectives.objective import Heat
from autotune.records import SampleRecord
from autotune.study.binding import Study
from search_spaces.parameters import Config
from search_spaces.space import config_key
from workloads.contract import Effort

LEAST_UNITS = 256
MOST_DOUBLINGS = 5


@dataclass(frozen=True)
class Tally:
    units: int = 0
    count: float = 0
    tie: float = 0.0  # the tie-breaker's sum over the units
    cut_short: bool = False


class Ledger:
    """Rung r is the parts 0 to r. The top rung holds the workload's stated units, and each later part as many again."""

    def __init__(self, study: Study, terms: Terms, stored: Iterable[SampleRecord]) -> None:
        self.terms = terms
        self.metric = study.goal.metric(terms.count)
        self._units = study.description.units
        self.top = min(MOST_DOUBLINGS, max(0, (self._units // LEAST_UNITS).bit_length() - 1))
        self.stream = f"counts-{self._units}"
        self._samples: dict[Hashable, list[SampleRecord]] = {}
        self._tallies: dict[Hashable, list[Tally]] = {}
        for sample in stored:
            if sample.stream == self.stream:
                self._enter(sample)

    def units(self, rung: int) -> int:
        if rung < 0:
            return 0
        return (
            math.ceil(self._units / 2 ** (self.top - rung)) if rung <= self.top else self._units * (rung - self.top + 1)
        )

    def rung_of(self, units: int) -> int:
        return next(rung for rung in counting() if self.units(rung) >= units)

    def samples(self, config: Config) -> Sequence[SampleRecord]:
        return self._samples.get(config_key(config), [])

    def known(self, config: Config, rung: int) -> Tally | None:
        tallies = self._tallies.get(config_key(config), [])
        return tallies[rung] if rung < len(tallies) else None

    def widest(self, config: Config) -> Tally:
        return self._tallies.get(config_key(config), [Tally()])[-1]

    def all_at(self, rung: int) -> list[tuple[Config, Tally]]:
        held = list(self._tallies.items())
        return [(self._samples[key][0].parameters, tallies[rung]) for key, tallies in held if rung < len(tallies)]

    def reach(self, heat: Heat, rung: int, limits: Mapping[str, float] | None = None) -> Tally:
        """Measures the missing parts. It ends early once the count or the tie-breaker's sum passes `limits`."""
        tally = Tally()
        for part in range(rung + 1):
            if (known := self.known(heat.config, part)) is not None:
                tally = known
                continue
            spent = {self.terms.count: tally.count, self.metric.tie_breaker: tally.tie}
            left = {name: limit - spent[name] for name, limit in (limits or {}).items()}
            if any(rest < 0 for rest in left.values()):
                return Tally(tally.units, tally.count, tally.tie, cut_short=True)
            effort = Effort(units=self.units(part) - self.units(part - 1), reuse=True, give_up=left)
            tally = self._sum(tally, sample := heat.take(self.stream, part, effort))
            if sample.cut_short:
                break
            self._enter(sample)
        return tally

    def violation(self, heat: Heat, rung: int, *, hopeful: bool) -> float:
        """How far the certificate looks set to miss, after at most `rung`. It stops where there is no hope left."""
        for each in range(rung + 1 if self.terms.goal.count_requirements else 0):
            hopeless = self.terms.hopeless_count(heat.config, self.units(each))
            tally = self.reach(heat, each, {self.terms.count: hopeless})
            if tally.cut_short or tally.count >= hopeless or (each == rung and not hopeful):
                return self.terms.foreseen(heat.config, tally.count, tally.units, hopeful=False)
        return 0.0

    def seconds_per_unit(self, config: Config) -> float:
        """Without reuse, where any sample was taken so."""
        samples = self.samples(config)
        timed = [s for s in samples if any(self.terms.goal.metric(name).kind == "timing" for name in s.metrics)]
        return sum(s.wall_seconds for s in timed or samples) / max(1, sum(s.units for s in timed or samples))

    def _enter(self, sample: SampleRecord) -> None:
        key = config_key(sample.parameters)
        tallies = self._tallies.get(key, [])
        if not sample.cut_short and sample.part == len(tallies):
            self._samples.setdefault(key, []).append(sample)
            self._tallies[key] = [*tallies, self._sum(tallies[-1] if tallies else Tally(), sample)]

    def _sum(self, tally: Tally, sample: SampleRecord) -> Tally:
        tie = sample.metrics.get(self.metric.tie_breaker or "", 0.0) * sample.units
        count = tally.count + sample.metrics[self.terms.count]
        return Tally(tally.units + sample.units, count, tally.tie + tie, sample.cut_short)
