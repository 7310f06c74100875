"""What a study wants: its objectives and requirements, over the workload's metrics."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict

from autotune.rates import ALPHA, estimate_names, rates
from autotune.records import Direction
from autotune.study.definition import ObjectiveTable
from autotune.wording import metric_text
from search_spaces.expression import Expression
from search_spaces.parameters import Config
from workloads.contract import Description, Metric
from workloads.errors import BadInput, suggest

_UNDECLARED_METRIC = Metric("timing")


class Goal:
    """A study's [objective] table, checked against the workload's metrics. Raises BadInput for a faulty one.

    Attributes:
        objectives: The direction of each metric to optimise.
        require: The conditions as they were written.
        constraints: Those of them that name parameters alone, and so can be checked before a trial.
        requirements: The others, which need a measurement.
        named: Every metric that an objective or a requirement names.
        count: The count that the study certifies, or None.
        count_requirements: The requirements that name no metric but that count and its rates.
        other_requirements: The remaining requirements.
    """

    def __init__(self, table: ObjectiveTable, description: Description, parameters: Collection[str]) -> None:
        self.metrics = description.metrics
        self._takes_undeclared = description.extra_metrics
        self._parameters = set(parameters)
        # A count, and each rate that is derived from it, leads to that count.
        self._count_behind = {name: name for name, metric in self.metrics.items() if metric.kind == "count"}
        for count, metric in self.metrics.items():
            self._count_behind |= dict.fromkeys(rate_names(metric), count)
        self.objectives = self._objectives(table, description.objective)
        self.require = _listed(table.require)
        try:
            expressions = [Expression(text) for text in self.require]
        except ValueError as error:
            raise BadInput(f"require {error}") from None
        self.constraints = [each.text for each in expressions if each.names <= self._parameters]
        self.requirements = [each for each in expressions if not each.names <= self._parameters]
        required = sorted({name for each in self.requirements for name in each.names} - self._parameters)
        self.named = list(dict.fromkeys([*self.objectives, *required]))
        for name in self.named:
            self._check(name)
        self.count = next((self._count_behind[name] for name in self.named if name in self._count_behind), None)
        for name in self.named:
            if name.endswith("_upper") and self._count_behind.get(name, self.count) != self.count:
                raise BadInput(
                    f"{name} is a bound from a certificate, and this study certifies {self.count} alone; "
                    f"name only one of {self.count} and {self._count_behind[name]}, with its own rates"
                )
        count_names = {name for name, count in self._count_behind.items() if count == self.count} | self._parameters
        self.count_requirements = [each for each in self.requirements if each.names <= count_names]
        self.other_requirements = [each for each in self.requirements if not each.names <= count_names]

    def metric(self, name: str) -> Metric:
        """Returns a metric's declaration. A rate has that of its count, and an undeclared metric is a timing."""
        return self.metrics.get(self._count_behind.get(name, name), _UNDECLARED_METRIC)

    def unit_noun(self, count: str) -> str:
        """Returns the word for what `count` is counted out of, such as "shots"."""
        return self.metric(count).out_of or "units"

    def figures(self, names: Iterable[str], metrics: Mapping[str, float]) -> str:
        """Writes those of `metrics` that are among `names`, as in "energy=-107.651229 Ha, seconds=2.5 s"."""
        return ", ".join(f"{name}={self.text(name, metrics)}" for name in dict.fromkeys(names) if name in metrics)

    def text(self, name: str, metrics: Mapping[str, float], digits: int = 4) -> str:
        """Writes one of `metrics` with its unit, or a count with its total and rate."""
        return metric_text(name, metrics, asdict(self.metric(name)), digits)

    @property
    def estimable(self) -> list[str]:
        """The counts whose rate the workload can estimate."""
        return [name for name, metric in self.metrics.items() if estimate_names(metric)]

    @property
    def minimizes_count(self) -> bool:
        """Whether the count is the one objective."""
        return len(self.objectives) == 1 and self.metric(next(iter(self.objectives))).kind == "count"

    @property
    def is_exact(self) -> bool:
        """Whether every named metric is exact, so that one measurement settles it."""
        return all(self.metric(name).kind == "exact" for name in self.named)

    @property
    def noisy(self) -> list[str]:
        """The objectives that are not exact, and the timings that requirements name."""
        objectives = [name for name in self.objectives if self.metric(name).kind != "exact"]
        return list(dict.fromkeys([*objectives, *self.noisy_bounds]))

    @property
    def noisy_bounds(self) -> list[str]:
        """The timings that requirements name."""
        required = {name for each in self.requirements for name in each.names}
        return [name for name in self.named if name in required and self.metric(name).kind == "timing"]

    @property
    def is_timed(self) -> bool:
        """Whether any named metric is a timing."""
        return any(self.metric(name).kind == "timing" for name in self.named)

    def value(self, name: str, metrics: Mapping[str, float], units: int) -> float:
        """Returns a metric's value for comparisons. A count is divided by `units`."""
        return metrics[self._count_behind[name]] / max(units, 1) if name in self._count_behind else metrics[name]

    def sign(self, objective: str) -> int:
        """Returns the factor, 1 or -1, that makes lower values of `objective` the better ones."""
        return 1 if self.objectives[objective] == "minimize" else -1

    def scores(self, metrics: Mapping[str, float], units: int) -> list[float]:
        """Returns what the search is told: one number for each objective, where lower is better."""
        return [self.sign(name) * self.value(name, metrics, units) for name in self.objectives]

    def missing(self, metrics: Mapping[str, float], *, timed: bool) -> list[str]:
        """Returns the named metrics that have no finite number in `metrics`. Timings count only if `timed`."""
        wanted = [
            self._count_behind.get(name, name) for name in self.named if timed or self.metric(name).kind != "timing"
        ]
        return [name for name in wanted if not math.isfinite(metrics.get(name, math.nan))]

    def _objectives(self, table: ObjectiveTable, default: str) -> dict[str, Direction]:
        higher, lower = _listed(table.maximize), _listed(table.minimize)
        if len({*higher, *lower}) < len(higher) + len(lower):
            raise BadInput("a metric is named twice in maximize and minimize; keep one")
        if not higher and not lower:
            if self.metric(default).better is None:
                raise BadInput(
                    f"it is not known whether more or less of {default!r} is better; "
                    f'write maximize = "{default}" or minimize = "{default}"'
                )
            return {default: "maximize" if self.metric(default).better == "higher" else "minimize"}
        if counted := [name for name in higher if name in self._count_behind]:
            raise BadInput(f"{counted[0]} counts what goes wrong, and cannot be maximized; write minimize")
        objectives: dict[str, Direction] = dict.fromkeys(higher, "maximize")
        return objectives | dict.fromkeys(lower, "minimize")

    def _check(self, name: str) -> None:
        for metric in self.metrics.values():
            if name.removeprefix("default_") in estimate_names(metric):
                raise BadInput(
                    f"{name} belongs to an estimate, which can be neither tuned nor required; name {metric.rate} or "
                    f"{metric.rate}_upper, and add estimate_minutes to [search] for the winner's estimate"
                )
        if name not in self.metrics and name not in self._count_behind and not self._takes_undeclared:
            known = [*self.metrics, *self._count_behind, *(() if name in self.objectives else self._parameters)]
            raise BadInput(f"there is no metric {name!r}; {suggest(name, known)}")
        if reason := self.metric(name).unusable:
            raise BadInput(f"{name} cannot be tuned here: {reason}")


def rate_names(metric: Metric) -> list[str]:
    """Returns the names of the rates that the tuner derives from `metric`."""
    return list(rates(metric, 0, 1, ALPHA))


def unmet(requirements: Iterable[Expression], config: Config, metrics: Mapping[str, float]) -> dict[str, float]:
    """Returns each requirement that is missed, and by how much. One that needs an inactive parameter is met."""
    values = {**metrics, **config}
    try:
        violations = {each.text: each.violation(values) for each in requirements if each.names <= values.keys()}
    except ValueError as error:
        raise BadInput(f"[objective] require {error}") from None
    return {text: violation for text, violation in violations.items() if violation}


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names
