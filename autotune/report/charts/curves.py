"""Metrics against one parameter, with a curve for each study given: one study, or one per device model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from autotune.records import TrialRecord
from autotune.report.blocks import Figure, Row
from autotune.report.charts import plot
from autotune.report.view import StudyView
from autotune.wording import finite, literal, number, words
from workloads.contract import Chart

KNEE = 0.95  # of the best value


@dataclass(frozen=True)
class Point:
    """The best trial at one value of the parameter. `error` is the standard error of `y`."""

    x: Any
    y: float
    error: float | None
    trial: TrialRecord

    @property
    def is_hollow(self) -> bool:
        """Whether its trial was stopped early or misses a requirement."""
        return self.trial.state == "pruned" or self.trial.violation > 0


@dataclass(frozen=True)
class Curve:
    """One metric of one study, with how it is drawn."""

    view: StudyView
    metric: str
    points: Sequence[Point]
    name: str
    color: str
    dash: str


def curve(chart: Chart, views: Sequence[StudyView]) -> list[Figure]:
    """Returns a figure of the curves, with their knees and the values that ran out of memory."""
    curves = _curves(chart, views)
    too_large = [_out_of_memory(view, chart.x) for view in views]
    xs = [point.x for each in curves for point in each.points] + [x for sizes in too_large for x in sizes]
    if len(set(xs)) < 2 or not curves:
        return []
    traces = [_line(each, each.points) for each in curves]
    rows: list[Row] = []
    knees = [(each, point) for each in curves if each.metric == curves[0].metric and (point := _knee(each))]
    for each in curves:
        knee = next((point for owner, point in knees if owner is each), None)
        device, metric = each.view.study.device, each.view.comparable_name(each.metric)
        rows += [
            [device, metric, p.x, p.y, p.error, p.trial.number, "knee" if p is knee else None] for p in each.points
        ]
    if knees:
        hover = [f"knee: {chart.x} = {literal(point.x)}" for _, point in knees]
        at = [point.x for _, point in knees], [point.y for _, point in knees]
        traces.append(plot.dots("knee", *at, hover, symbol="circle-open", size=17, color="ink", line={"width": 1.5}))
    for index, (view, sizes) in enumerate(zip(views, too_large, strict=True)):
        if sizes:
            name = "out of memory" if len(views) == 1 else f"out of memory on {view.study.device}"
            hover = [f"{chart.x} = {literal(x)}\n{name}" for x in sizes]
            heights = [0.04 + 0.05 * index] * len(sizes)
            crosses = plot.dots(name, sizes, heights, hover, symbol="x", size=10, color=plot.color(index))
            traces.append({**crosses, "yaxis": "y2"})
            rows += [[view.study.device, None, x, None, None, None, "out of memory"] for x in sizes]
    ys = [point.y for each in curves for point in each.points]
    title = chart.unit or curves[0].view.comparable_name(curves[0].metric)
    layout: plot.Json = {
        "xaxis": plot.axis(chart.x, xs, log=chart.log_x, ticks=True),
        "yaxis": plot.axis(title, ys, rangemode="tozero" if min(ys) >= 0 else "normal"),
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
    }
    layout["annotations"] = [plot.label(mark.label, mark.x, mark.y, layout) for mark in chart.marks]
    note = _note(chart, curves)
    if knees:
        found = [literal(p.x) + (f" on {each.view.study.device}" if len(views) > 1 else "") for each, p in knees]
        note = f"The knee, the smallest {chart.x} within 5% of the best, is {', '.join(found)}. {note}"
    columns = ["device", "metric", chart.x, "value", "standard_error", "trial", "remark"]
    return [Figure(chart.title, traces, layout, columns, rows, note)]


def speedup(chart: Chart, views: Sequence[StudyView]) -> list[Figure]:
    """Returns a figure of speed-up and one of parallel efficiency. Each curve is relative to its smallest `x`."""
    curves = [
        each
        for each in _curves(chart, views)
        if len(each.points) > 1
        and not each.view.is_count(each.metric)
        and all((finite(point.x) or 0) > 0 and point.y > 0 for point in each.points)
    ]
    if not curves:
        return []
    gains, efficiencies = [], []
    rows: list[Row] = []
    for each in curves:
        base = each.points[0]
        relative = [_relative(point, base, each.view.sign(each.metric)) for point in each.points]
        shares = [_efficiency(point, base) for point in relative]
        gains.append(_line(each, relative, "speed-up"))
        efficiencies.append(_line(each, shares, "efficiency"))
        rows += [
            [each.view.study.device, each.metric, p.x, p.y, gain.y, gain.error, share.y, p.trial.number]
            for p, gain, share in zip(each.points, relative, shares, strict=True)
        ]
    xs = sorted({point.x for each in curves for point in each.points})
    bases = sorted({each.points[0].x for each in curves})
    for base_x in bases:
        name = "ideal" if len(bases) == 1 else f"ideal from {number(base_x)}"
        reach = [x for x in xs if x >= base_x]
        gains.append(plot.reference(name, reach, [x / base_x for x in reach]))
    efficiencies.append(plot.reference("ideal", [xs[0], xs[-1]], [1, 1]))
    across = plot.axis(chart.x, xs, log=chart.log_x, ticks=True)
    gain_axis = plot.axis("speed-up", [y for line in gains for y in line["y"]], log=chart.log_x, rangemode="tozero")
    share_axis = plot.axis("efficiency", rangemode="tozero", tickformat=".0%")
    columns = ["device", "metric", chart.x, "value", "speedup", "standard_error", "efficiency", "trial"]
    note = f"Relative to {chart.x} = {' or '.join(map(number, bases))}. {_note(chart, curves)}"
    share_title = f"Efficiency against {words(chart.x)}"
    share_note = "The speed-up as a share of the ideal."
    return [
        Figure(chart.title, gains, {"xaxis": across, "yaxis": gain_axis}, columns, rows, note),
        Figure(share_title, efficiencies, {"xaxis": across, "yaxis": share_axis}, columns, rows, share_note),
    ]


def _curves(chart: Chart, views: Sequence[StudyView]) -> list[Curve]:
    curves = []
    for index, view in enumerate(views):
        for position, metric in enumerate(chart.y):
            if points := _best_at_each(view, chart.x, metric):
                name = words(view.comparable_name(metric))
                if len(views) == 1:
                    curves.append(Curve(view, metric, points, name, plot.color(position), "solid"))
                else:
                    name = view.study.device + (f": {name}" if len(chart.y) > 1 else "")
                    dash = plot.DASHES[position % len(plot.DASHES)]
                    curves.append(Curve(view, metric, points, name, plot.color(index), dash))
    return curves


def _best_at_each(view: StudyView, parameter: str, metric: str) -> list[Point]:
    """A trial that met the requirements goes before one that did not, and a whole one before a pruned one."""
    points = []
    for trial in view.measured:
        if parameter in trial.parameters and (y := view.comparable(trial.metrics, metric)) is not None:
            points.append(Point(trial.parameters[parameter], y, finite(trial.standard_errors.get(metric)), trial))
    sign = view.sign(metric)
    points.sort(key=lambda p: (p.trial.violation > 0, p.trial.state == "pruned", sign * p.y), reverse=True)
    return sorted({point.x: point for point in points}.values(), key=lambda point: plot.in_order(point.x))


def _out_of_memory(view: StudyView, parameter: str) -> list[Any]:
    """The values that ran out of memory, and never fitted with other settings."""
    too_large = {trial.parameters.get(parameter) for trial in view.trials if trial.cause == "out_of_memory"}
    return sorted(too_large - {None} - {trial.parameters.get(parameter) for trial in view.measured}, key=plot.in_order)


def _knee(each: Curve) -> Point | None:
    """Returns the point at which a rising rate levels off, or None for any other curve."""
    points = each.points
    if len(points) < 3 or each.view.sign(each.metric) > 0 or any(finite(point.x) is None for point in points):
        return None
    best = max(point.y for point in points)
    return next(point for point in points if point.y >= KNEE * best) if best > 0 else None


def _relative(point: Point, base: Point, sign: int) -> Point:
    ratio = base.y / point.y if sign > 0 else point.y / base.y
    if point is base or point.error is None or base.error is None:
        return Point(point.x, ratio, None, point.trial)
    return Point(point.x, ratio, ratio * math.hypot(point.error / point.y, base.error / base.y), point.trial)


def _efficiency(gain: Point, base: Point) -> Point:
    error = None if gain.error is None else gain.error * base.x / gain.x
    return Point(gain.x, gain.y * base.x / gain.x, error, gain.trial)


def _line(each: Curve, points: Sequence[Point], quantity: str = "") -> plot.Json:
    points = plot.thinned(points)
    hover = [
        (f"{quantity}: {number(p.y, 3)}\n" if quantity else "") + each.view.describe(p.trial, [each.metric])
        for p in points
    ]
    symbols = ["circle-open" if p.is_hollow else "circle" for p in points]
    return plot.trace(
        each.name,
        [point.x for point in points],
        [point.y for point in points],
        hover,
        mode="lines+markers",
        line={"color": each.color, "dash": each.dash, "width": 2},
        marker={"symbol": symbols, "size": 7, "color": each.color},
        error_y={**plot.errors([point.error for point in points]), "color": each.color},
    )


def _note(chart: Chart, curves: Sequence[Curve]) -> str:
    points = [point for each in curves for point in each.points]
    parts = []
    if any(set(each.view.searched) - {chart.x} for each in curves):
        parts.append(f"Each point is the best trial at its {chart.x}; the other parameters may differ.")
    if any(point.error for point in points):
        parts.append("Bars are ± one standard error.")
    if any(point.is_hollow for point in points):
        parts.append("Hollow points were stopped early or miss a requirement.")
    helps = {each.metric: each.view.metric(each.metric).get("help") for each in curves}
    if len(helps) > 1:
        parts += [f"{words(name).capitalize()}: {help.rstrip('.')}." for name, help in helps.items() if help]
    return " ".join(parts) + plot.thinning_note(*(each.points for each in curves))
