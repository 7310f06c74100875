"""Every candidate's count on the same inputs, taken in parts that double."""

import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from autotune.measuring.measurement import Measurement
from autotune.records import SampleRecord
from autotune.study.binding import Study
from search_spaces.parameters import Config
from search_spaces.space import config_key
from workloads.contract import Effort

LOWEST_RUNG_UNITS = 256
MOST_DOUBLINGS = 5


def amplified_stream(stream: str, amplification: float) -> str:
    """Each multiple has a stream of its own, so that stored samples of different multiples never meet."""
    return stream if amplification == 1 else f"{stream}-amplified-{amplification:g}"


@dataclass(frozen=True)
class Totals:
    """What one configuration's samples add up to."""

    units: int = 0
    count: float = 0
    tie_breaker: float = 0.0  # its sum over the units
    events: frozenset[tuple[int, int]] | None = frozenset()  # (part, unit); None where the workload does not say
    cut_short: bool = False

    @classmethod
    def of(cls, samples: Iterable[SampleRecord], count: str) -> Self:
        totals = cls()
        for sample in samples:
            totals = totals.plus(sample, count)
        return totals

    def plus(self, sample: SampleRecord, count: str, tie_breaker: str | None = None) -> Self:
        listed, events = sample.events.get(count, ()), None
        if self.events is not None and len(listed) == sample.metrics[count]:
            events = self.events | {(sample.part, unit) for unit in listed}
        return type(self)(
            self.units + sample.units,
            self.count + sample.metrics[count],
            self.tie_breaker + sample.metrics.get(tie_breaker or "", 0.0) * sample.units,
            events,
            sample.cut_short,
        )

    def discordant(self, other: "Totals") -> tuple[int, int]:
        """The events that only this one had, and that only the other had. Unlisted events count as unshared."""
        if self.events is None or other.events is None:
            return round(self.count), round(other.count)
        shared = len(self.events & other.events)
        return len(self.events) - shared, len(other.events) - shared


class CountTable:
    """Each configuration's running totals on one stream of inputs, by rung.

    Rung r is the parts 0 to r. The top rung holds `units`, and each later part as many again.

    By default `units` is the workload's stated size, on true inputs. Amplified inputs have other costs than the user
    will see, so they get no tie-breaker. Their lowest rung is the stated size, at which they have just enough events.
    """

    def __init__(
        self,
        study: Study,
        count: str,
        stored: Iterable[SampleRecord],
        stream: str | None = None,
        amplification: float = 1.0,
        units: int | None = None,
    ) -> None:
        self.count, self.metric, self._goal = count, study.goal.metric(count), study.goal
        least = LOWEST_RUNG_UNITS
        if amplification != 1:
            self.metric, least = replace(self.metric, tie_breaker=None), study.description.units
        self._units, self.amplification = units or study.description.units, amplification
        self.top = min(MOST_DOUBLINGS, max(0, (self._units // least).bit_length() - 1))
        self.stream = amplified_stream(stream or f"counts-{self._units}", amplification)
        self._samples: dict[Hashable, list[SampleRecord]] = {}
        self._totals: dict[Hashable, list[Totals]] = {}
        self._abandoned: dict[tuple[Hashable, int], Totals] = {}  # by configuration and the part that was cut short
        for sample in stored:
            if sample.stream == self.stream:
                self._enter(sample)

    def units(self, rung: int) -> int:
        """Returns the units of all the parts up to `rung` together."""
        if rung < 0:
            return 0
        if rung <= self.top:
            return math.ceil(self._units / 2 ** (self.top - rung))
        return self._units * (rung - self.top + 1)

    def rung_of(self, units: int) -> int:
        """Returns the lowest rung that holds at least so many `units`."""
        return next(rung for rung in itertools.count() if self.units(rung) >= units)

    def samples(self, config: Config) -> Sequence[SampleRecord]:
        return self._samples.get(config_key(config), [])

    def known(self, config: Config, rung: int) -> Totals | None:
        """Returns a configuration's totals on `rung`, or None if it has not been measured that far."""
        totals = self._totals.get(config_key(config), [])
        return totals[rung] if rung < len(totals) else None

    def widest(self, config: Config) -> Totals:
        """Returns a configuration's totals on the highest rung that it has completed."""
        return self._totals.get(config_key(config), [Totals()])[-1]

    def all_at(self, rung: int) -> list[tuple[Config, Totals]]:
        """Returns every configuration that has completed `rung`, with its totals there."""
        held = list(self._totals.items())
        return [(self._samples[key][0].parameters, totals[rung]) for key, totals in held if rung < len(totals)]

    def reach(self, measurement: Measurement, rung: int, limits: Mapping[str, float] | None = None) -> Totals:
        """Measures the missing parts. It ends early once the count or the tie-breaker's sum passes `limits`."""
        totals, config = Totals(), measurement.config
        for part in range(rung + 1):
            if (known := self.known(config, part)) is not None:
                totals = known
                continue
            abandoned = self._abandoned.get((config_key(config), part), totals)
            if any(rest < 0 for rest in self._left(limits, abandoned).values()):
                return replace(abandoned, cut_short=True)
            effort = Effort(
                units=self.units(part) - self.units(part - 1), reuse=True, give_up=self._left(limits, totals)
            )
            sample = measurement.take(self.stream, part, effort, self.amplification)
            totals = totals.plus(sample, self.count, self.metric.tie_breaker)
            self._enter(sample)
            if sample.cut_short:
                break
        return totals

    def seconds_per_unit(self, config: Config) -> float:
        """The pace without remembered work, where any sample was taken so."""
        samples = self.samples(config)
        timed = [each for each in samples if any(self._goal.metric(name).kind == "timing" for name in each.metrics)]
        samples = timed or samples
        return sum(each.wall_seconds for each in samples) / max(1, sum(each.units for each in samples))

    def _left(self, limits: Mapping[str, float] | None, totals: Totals) -> dict[str, float]:
        spent = {self.count: totals.count, self.metric.tie_breaker: totals.tie_breaker}
        return {name: limit - spent[name] for name, limit in (limits or {}).items()}

    def _enter(self, sample: SampleRecord) -> None:
        key = config_key(sample.parameters)
        earlier = self._totals.get(key, [])
        if sample.part != len(earlier):
            return
        totals = (earlier[-1] if earlier else Totals()).plus(sample, self.count, self.metric.tie_breaker)
        if sample.cut_short:
            self._abandoned[key, sample.part] = totals
        else:
            self._samples.setdefault(key, []).append(sample)
            self._totals[key] = [*earlier, totals]
