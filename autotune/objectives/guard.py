"""Keeping the answer's quality in a study that searches answer parameters for speed and asks nothing of quality."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from autotune.measuring.count_table import CountTable
from autotune.measuring.failure import Failure
from autotune.measuring.measurement import SEARCH_STREAM, Measurement, StoreSamples
from autotune.objectives.finals import Finals, distinct
from autotune.records import SampleRecord
from autotune.study.binding import Study
from search_spaces.parameters import Config
from workloads.contract import Effort, Guard


class QualityGuard(ABC):
    """Holds a candidate to the workload's `Guard`. One with the default's answer parameters passes unmeasured."""

    def __init__(self, study: Study, rule: Guard, store: StoreSamples) -> None:
        self._study, self.rule, self._store = study, rule, store
        self._sign = 1 if study.goal.metric(rule.metric).better == "lower" else -1
        self._baseline: float | None = None  # the default's figure on the search's inputs; NaN where it failed
        self._measuring_baseline = threading.Lock()

    @abstractmethod
    def violation(self, measurement: Measurement, metrics: Mapping[str, float]) -> float:
        """By how much a trial with these `metrics` misses the guard on the search's inputs, or 0."""

    def qualifies(self, finals: Finals, config: Config) -> bool:
        """Whether a candidate may enter the finals."""
        return True

    def is_missed(self, config: Config, metrics: Mapping[str, float], default: Mapping[str, float]) -> bool:
        """Whether a finalist misses the guard, going by its and the default's figures in the finals."""
        return False

    def sentence(self) -> str:
        names, metric = ", ".join(self._study.searched_answer_parameters), self.rule.metric
        return (
            f"Searching {names} can change the answer, so the workload's guard applies: a winner must have "
            f"{self.rule.meaning}. To set your own limit, write a `require` on {metric}."
        )

    @abstractmethod
    def _measure_baseline(self, measurement: Measurement) -> float: ...

    def _is_exempt(self, config: Config) -> bool:
        return config == self._study.with_default_answer(config)

    def _search_baseline(self, beside: Measurement) -> float:
        """Where the default cannot run, its answer parameters are measured with a candidate's speed parameters."""
        with self._measuring_baseline:
            if self._baseline is None:
                options = (self._study.default, self._study.with_default_answer(beside.config))
                self._baseline = self._first_measurable([each for each in options if each is not None], beside)
            return self._baseline

    def _first_measurable(self, configs: Sequence[Config], beside: Measurement) -> float:
        for config in distinct(configs):
            try:
                return self._measure_baseline(Measurement(beside.bench, config, beside.deadline, store=self._store))
            except Failure as failure:
                if failure.cause == "interrupted":
                    raise
        return math.nan

    def _limit(self, baseline: float) -> float:
        """The worst figure that passes, signed so that lower is better."""
        limits = [self._sign * baseline + self.rule.margin] if math.isfinite(baseline) else []
        if self.rule.enough is not None:
            limits.append(self._sign * self.rule.enough)
        return max(limits, default=-math.inf)

    def _excess(self, value: float, baseline: float) -> float:
        """By how much `value` is past the limit, from 0 to 1."""
        signed, limit = self._sign * value, self._limit(baseline)
        if signed <= limit:
            return 0.0
        return (signed - limit) / (abs(signed) + abs(limit)) if math.isfinite(limit) else 1.0


class FigureGuard(QualityGuard):
    """Guards a figure that samples carry anyway, such as an energy or an error."""

    def __init__(self, study: Study, rule: Guard, stored: Sequence[SampleRecord], store: StoreSamples) -> None:
        super().__init__(study, rule, store)
        for sample in stored:
            if sample.stream == SEARCH_STREAM and sample.parameters == study.default:
                self._baseline = sample.metrics.get(rule.metric, math.nan)

    def violation(self, measurement: Measurement, metrics: Mapping[str, float]) -> float:
        value = metrics.get(self.rule.metric)
        if self._is_exempt(measurement.config):
            if self._baseline is None and value is not None:
                self._baseline = value
            return 0.0
        if value is None:  # nothing shows that it kept the quality
            return 1.0
        if not self._excess(value, math.nan):
            return 0.0
        return self._excess(value, self._search_baseline(measurement))

    def is_missed(self, config: Config, metrics: Mapping[str, float], default: Mapping[str, float]) -> bool:
        if self._is_exempt(config):
            return False
        baseline = default.get(self.rule.metric, math.nan if self._baseline is None else self._baseline)
        return self.rule.metric not in metrics or self._excess(metrics[self.rule.metric], baseline) > 0

    def _measure_baseline(self, measurement: Measurement) -> float:
        return measurement.take(SEARCH_STREAM, 0, Effort()).metrics.get(self.rule.metric, math.nan)


class CountGuard(QualityGuard):
    """Guards a count. A timing's size varies with the configuration, so the count has inputs of its own."""

    def __init__(self, study: Study, rule: Guard, stored: Sequence[SampleRecord], store: StoreSamples) -> None:
        super().__init__(study, rule, store)
        self._table = CountTable(study, rule.metric, stored)
        self._baseline_config: Config | None = None

    def violation(self, measurement: Measurement, metrics: Mapping[str, float]) -> float:
        if self._is_exempt(measurement.config):
            return 0.0
        return self._counted_excess(self._table, measurement, self._table.top, self._search_baseline(measurement))

    def qualifies(self, finals: Finals, config: Config) -> bool:
        """The search's best passed partly by luck, so a finalist must pass again on new inputs."""
        if self._is_exempt(config):
            return True
        stream = f"guard-{finals.stream}"
        table = CountTable(self._study, self.rule.metric, finals.store.samples(finals.record.id, stream), stream)
        rung = max(table.top, table.rung_of(self._study.definition.search.confirm_shots or 1))
        measurement, baseline = finals.measurement(config), math.nan
        try:
            if self.violation(measurement, {}):
                return False
            if self._baseline_config is not None:
                baseline = table.reach(finals.measurement(self._baseline_config), rung).count
            return not self._counted_excess(table, measurement, rung, baseline)
        except Failure:
            return False

    def _measure_baseline(self, measurement: Measurement) -> float:
        count = self._table.reach(measurement, self._table.top).count
        self._baseline_config = measurement.config
        return count

    def _counted_excess(self, table: CountTable, measurement: Measurement, rung: int, baseline: float) -> float:
        totals = table.reach(measurement, rung, {self.rule.metric: max(0.0, self._limit(baseline))})
        count = totals.count * table.units(rung) / max(totals.units, 1)  # it may have stopped early
        return self._excess(count, baseline) or float(totals.cut_short)


def guard_for(study: Study, stored: Sequence[SampleRecord], store: StoreSamples) -> QualityGuard | None:
    """Returns the guard that suits the kind of the guarded metric, or None where the study needs none."""
    if (rule := study.guard) is None:
        return None
    kind = CountGuard if study.goal.metric(rule.metric).kind == "count" else FigureGuard
    return kind(study, rule, stored, store)
