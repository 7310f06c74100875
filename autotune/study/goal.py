"""What a study wants: its objectives and requirements, over the workload's metrics."""

import math
from collections.abc import Collection, Iterable, Mapping

from autotune.rates import ALPHA, rates
from autotune.records import Direction
from autotune.study.definition import ObjectiveTable
from search_spaces.expression import Expression
from search_spaces.parameters import Config
from workloads.contract import Description, Metric
from workloads.errors import BadInput, suggest

_EXTRA = Metric("timing")


class Goal:
    def __init__(self, table: ObjectiveTable, description: Description, parameters: Collection[str]) -> None:
        self.metrics = description.metrics
        self._open = description.extra_metrics
        self._parameters = set(parameters)
        self._counts = {name: name for name, metric in self.metrics.items() if metric.kind == "count"}
        for count, metric in self.metrics.items():
            self._counts |= dict.fromkeys(rate_names(metric), count)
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
        # The count that the study certifies, and the requirements that hang on it alone.
        self.count = next((self._counts[name] for name in self.named if name in self._counts), None)
        family = {name for name, count in self._counts.items() if count == self.count} | self._parameters
        self.count_requirements = [each for each in self.requirements if each.names <= family]
        self.other_requirements = [each for each in self.requirements if not each.names <= family]

    def metric(self, name: str) -> Metric:
        """A rate is described by its count."""
        return self.metrics.get(self._counts.get(name, name), _EXTRA)

    @property
    def minimizes_count(self) -> bool:
        """Whether the count is the one objective."""
        return len(self.objectives) == 1 and self.metric(next(iter(self.objectives))).kind == "count"

    @property
    def is_exact(self) -> bool:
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
        return any(self.metric(name).kind == "timing" for name in self.named)

    def value(self, name: str, metrics: Mapping[str, float], units: int) -> float:
        """A count is compared as a rate."""
        return metrics[self._counts[name]] / max(units, 1) if name in self._counts else metrics[name]

    def sign(self, objective: str) -> int:
        return 1 if self.objectives[objective] == "minimize" else -1

    def scores(self, metrics: Mapping[str, float], units: int) -> list[float]:
        return [self.sign(name) * self.value(name, metrics, units) for name in self.objectives]

    def missing(self, metrics: Mapping[str, float], *, timed: bool) -> list[str]:
        """The metrics that the study names, for which a sample has no finite number."""
        wanted = [self._counts.get(name, name) for name in self.named if timed or self.metric(name).kind != "timing"]
        return [name for name in wanted if not math.isfinite(metrics.get(name, math.nan))]

    def _objectives(self, table: ObjectiveTable, usual: str) -> dict[str, Direction]:
        higher, lower = _listed(table.maximize), _listed(table.minimize)
        if len({*higher, *lower}) < len(higher) + len(lower):
            raise BadInput("a metric is named twice in maximize and minimize; keep one")
        if not higher and not lower:
            if self.metric(usual).better is None:
                raise BadInput(
                    f"it is not known whether more or less of {usual!r} is better; "
                    f'write maximize = "{usual}" or minimize = "{usual}"'
                )
            return {usual: "maximize" if self.metric(usual).better == "higher" else "minimize"}
        if counted := [name for name in higher if name in self._counts]:
            raise BadInput(f"{counted[0]} counts what goes wrong, and cannot be maximized; write minimize")
        objectives: dict[str, Direction] = dict.fromkeys(higher, "maximize")
        return objectives | dict.fromkeys(lower, "minimize")

    def _check(self, name: str) -> None:
        if name not in self.metrics and name not in self._counts and not self._open:
            known = [*self.metrics, *self._counts, *(() if name in self.objectives else self._parameters)]
            raise BadInput(f"there is no metric {name!r}; {suggest(name, known)}")
        if reason := self.metric(name).unusable:
            raise BadInput(f"{name} cannot be tuned here: {reason}")


def rate_names(metric: Metric) -> list[str]:
    return list(rates(metric, 0, 1, ALPHA))


def unmet(requirements: Iterable[Expression], config: Config, metrics: Mapping[str, float]) -> dict[str, float]:
    """Each requirement that is missed, and by how much. One that needs an inactive parameter counts as met."""
    values = {**metrics, **config}
    try:
        violations = {each.text: each.violation(values) for each in requirements if each.names <= values.keys()}
    except ValueError as error:
        raise BadInput(f"[objective] require {error}") from None
    return {text: violation for text, violation in violations.items() if violation}


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names
