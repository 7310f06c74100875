"""A study's measurements as series along one parameter. Within a series, every other parameter has one value."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from autotune.records import CurvePoint, TrialRecord
from autotune.report.charts import plot
from autotune.report.view import StudyView
from autotune.wording import finite, settings
from search_spaces.parameters import Config
from search_spaces.space import config_key

Measured = TrialRecord | CurvePoint


@dataclass(frozen=True)
class Point:
    """One configuration on a chart. `error` is the standard error of `y`."""

    x: Any
    y: float
    error: float | None
    source: Measured

    @property
    def trial(self) -> int | None:
        """The number of its trial, or None if it was measured for the chart alone."""
        return self.source.number if isinstance(self.source, TrialRecord) else None

    @property
    def is_pruned(self) -> bool:
        """Whether its trial was stopped early."""
        return isinstance(self.source, TrialRecord) and self.source.state == "pruned"

    @property
    def misses_a_requirement(self) -> bool:
        """Whether it could not have won, whatever its `y`."""
        return self.source.violation > 0


@dataclass(frozen=True)
class Series:
    """One metric at one setting of the other parameters, in the order of `x`."""

    view: StudyView
    metric: str
    points: Sequence[Point]
    changes: str  # how the other parameters differ from the best settings; empty where they are held at those

    @property
    def best(self) -> Point | None:
        """The point of the study's best settings, if it lies on this series."""
        return next((point for point in self.points if point.source.parameters == self.view.best_parameters), None)


def series_along(view: StudyView, parameter: str, metric: str) -> list[Series]:
    """Returns every series of `metric`: first those through the best settings, and then the longest."""
    groups: dict[Hashable, dict[Any, Point]] = defaultdict(dict)
    changes_of: dict[Hashable, Config] = {}
    for source in _measured(view):
        if parameter in source.parameters and (y := view.comparable(source.metrics, metric)) is not None:
            x, changes = source.parameters[parameter], _changes(view, source.parameters, parameter)
            changes_of[config_key(changes)] = changes
            groups[config_key(changes)][x] = Point(x, y, finite(source.standard_errors.get(metric)), source)
    found = []
    inactive = {frozenset(view.searched).difference(p.source.parameters) for g in groups.values() for p in g.values()}
    for key, own in groups.items():
        # Where a parameter has no effect, as a plan has none on one device, the point lies on the line of each value.
        points = dict(own)
        for names in inactive:
            if absent := names.intersection(changes_of[key]):
                rest = {name: value for name, value in changes_of[key].items() if name not in absent}
                for x, point in groups.get(config_key(rest), {}).items():
                    if absent.isdisjoint(point.source.parameters):
                        points.setdefault(x, point)
        ordered = [points[x] for x in sorted(points, key=plot.in_order)]
        found.append(Series(view, metric, ordered, settings(changes_of[key], changes_of[key])))
    return sorted(found, key=lambda series: (bool(series.changes), series.best is None, -len(series.points)))


def out_of_memory(view: StudyView, parameter: str) -> dict[Any, Config]:
    """Returns the values that did not fit, each with settings that show it.

    They are those that did not fit with the best settings, and those that fitted with no settings at all.
    """
    fitted = [each.parameters for each in _measured(view) if parameter in each.parameters]
    values = {config[parameter] for config in fitted}
    found = {}
    for source in _all_points(view):
        config = source.parameters
        if source.cause == "out_of_memory" and parameter in config and config not in fitted:
            if not _changes(view, config, parameter):
                found[config[parameter]] = config
            elif config[parameter] not in values:
                found.setdefault(config[parameter], config)
    return {x: found[x] for x in sorted(found, key=plot.in_order)}


def _all_points(view: StudyView) -> list[Measured]:
    """A later one replaces an earlier one of the same settings, so the trials come last."""
    return [*(view.winner.curve_points if view.winner else ()), *view.trials]


def _measured(view: StudyView) -> list[Measured]:
    found = [each for each in _all_points(view) if each.metrics and not each.cause]
    if view.winner and all(each.parameters != view.winner.parameters for each in found):  # an earlier study found it
        found.append(CurvePoint(view.winner.parameters, view.winner.metrics))
    return found


def _changes(view: StudyView, config: Config, parameter: str) -> Config:
    """A parameter that the best settings lack is a change too, since it has no value there to be held at."""
    best = view.best_parameters or {}
    return {
        name: config[name]
        for name in view.searched
        if name != parameter and config.get(name) not in (None, best.get(name))
    }
