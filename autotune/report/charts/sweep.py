"""A metric against the one key of [problem] in which studies differ, tuned beside default."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

from autotune.report.blocks import Figure, Row
from autotune.report.charts import plot
from autotune.report.view import StudyView
from autotune.wording import bound, differing, finite, literal, number, settings, words

ALPHA = 0.05


@dataclass(frozen=True)
class Reading:
    """One study's confirmed result, at its value `x` of the swept key."""

    x: Any
    value: float
    events: float | None = None  # this and the rest are a count's
    units: float | None = None
    low: float | None = None
    high: float | None = None  # with no events: the one-sided limit


def sweeps(views: Sequence[StudyView]) -> list[Figure]:
    """Returns a figure for each metric and each key of [problem] in which the confirmed studies differ."""
    questions: dict[tuple[str, str], list[StudyView]] = defaultdict(list)
    for view in sorted(views, key=lambda view: view.winner.created if view.winner else ""):
        if view.winner:
            for metric in dict.fromkeys([*view.objectives, *(attempt.count for attempt in view.attempts)]):
                questions[view.study.workload, metric].append(view)
    figures = []
    for (_, metric), group in questions.items():
        keys = dict.fromkeys(key for view in group for key in view.problem)
        found = {key: series for key in keys if (series := _series(group, key))}
        # Codes by noise levels are read as a curve per code, and not also as a curve per noise level.
        numeric = [key for key, series in found.items() if all(finite(x) is not None for s in series for x in s)]
        figures += [_figure(metric, key, found[key]) for key in numeric or found]
    return [figure for figure in figures if figure.rows]


def _series(views: Sequence[StudyView], key: str) -> list[dict[Any, StudyView]]:
    """Studies alike in device model and all other keys, by their value of `key`. The last given for a value counts."""
    alike: dict[str, list[tuple[Any, StudyView]]] = defaultdict(list)
    for view in views:
        if key in view.problem:
            rest = json.dumps([view.study.device, {**view.problem, key: None}], sort_keys=True)
            value = view.problem[key]
            alike[rest].append((literal(value) if finite(value) is None else value, view))
    series = []
    for members in alike.values():
        # Names, pins or objectives that meet at one value are rival ways to tune, and get a curve each.
        if len({(x, view.approach) for x, view in members}) > len(dict(members)):
            names = sorted({view.approach for _, view in members})
            series += [{x: view for x, view in members if view.approach == name} for name in names]
        else:
            series.append(dict(members))
    return [members for members in series if len(members) > 1]


def _figure(metric: str, key: str, series: Sequence[Mapping[Any, StudyView]]) -> Figure:
    firsts = [next(iter(members.values())) for members in series]
    apart = [name for name in differing([view.problem for view in firsts]) if name != key]
    names = [{view.approach for view in members.values()} for members in series]
    several_names = all(len(each) == 1 for each in names) and len(set().union(*names)) > 1
    several_devices = len({view.study.device for view in firsts}) > 1
    traces = []
    rows: list[Row] = []
    for index, (first, members) in enumerate(zip(firsts, series, strict=True)):
        labels = [settings(first.problem, apart) or (first.approach if several_names else "")]
        labels += [first.study.device] if several_devices else []
        for setting in ("tuned", "default"):
            ordered = sorted(members, key=plot.in_order)
            readings = [reading for x in ordered if (reading := _reading(members[x], metric, x, setting))]
            name = ", ".join(filter(None, [*labels, setting]))
            color = plot.color(index if len(series) > 1 else setting == "default")
            traces += _traces(name, readings, color, dashed=setting == "default")
            for reading in readings:
                rows.append([members[reading.x].study.name, first.study.device, labels[0], setting, *astuple(reading)])
    is_count, name = firsts[0].is_count(metric), firsts[0].comparable_name(metric)
    xs, ys = [x for members in series for x in members], [y for trace in traces for y in trace["y"]]
    layout = {
        "xaxis": plot.axis(key, xs, log=None, ticks=True),
        "yaxis": plot.axis(name, ys, log=is_count or None),
        "showlegend": True,
    }
    columns = ["study", "device", "problem", "setting", key, name]
    note = "Each point is one study's confirmed result."
    if is_count:
        columns += [metric, firsts[0].metric(metric)["out_of"], "low", "high"]
        note += f" Bars are 95% Clopper-Pearson intervals. A triangle means no {words(metric)}: it is the upper limit."
    title = f"{words(name).capitalize()} against {words(key)}"
    return Figure(title, traces, layout, columns, [row[: len(columns)] for row in rows], note)


def _reading(view: StudyView, metric: str, x: Any, setting: str) -> Reading | None:
    assert view.winner
    metrics = view.winner.metrics if setting == "tuned" else view.default_metrics
    if not view.is_count(metric):
        value = finite(metrics.get(metric))
        return None if value is None else Reading(x, value)
    out_of, rate = view.metric(metric)["out_of"], view.metric(metric).get("rate")
    if setting == "default" and f"default_{metric}" in view.winner.metrics:
        metrics = {metric: view.winner.metrics[f"default_{metric}"], out_of: view.winner.metrics[out_of]}
    events, units = finite(metrics.get(metric)), finite(metrics.get(out_of))
    if events is None or not units:
        return None
    if events == 0:
        # A certificate's own bound is the wider one where earlier attempts used some of the risk.
        return Reading(x, 0, 0, units, 0, metrics.get(f"{rate}_upper", 1 - ALPHA ** (1 / units)))
    from autotune.rates import lower_bound, upper_bound  # SciPy is slow to load, and only this chart needs it

    low, high = lower_bound(events, int(units), ALPHA / 2), upper_bound(events, int(units), ALPHA / 2)
    return Reading(x, events / units, events, units, low, high)


def _traces(name: str, readings: Sequence[Reading], color: str, dashed: bool) -> list[plot.Json]:
    """A line through the measured values. Limits stand apart, since a line through them would claim a value."""
    values = [reading for reading in readings if reading.events != 0]
    limits = [reading for reading in readings if reading.events == 0]
    hollow = "-open" if dashed else ""
    traces = []
    if values:
        hover = [
            f"{name}: {number(r.value)}"
            + (f" ({number(r.events)} in {number(r.units)})" if r.events and r.units else "")
            for r in values
        ]
        above = [r.high - r.value if r.high else None for r in values]
        below = [r.value - r.low if r.low else None for r in values]
        xs, ys = [r.x for r in values], [r.value for r in values]
        dots = plot.dots(name, xs, ys, hover, symbol=f"circle{hollow}", size=7)
        line = {"color": color, "dash": "dash" if dashed else "solid"}
        mode = "markers" if isinstance(values[0].x, str) else "lines+markers"
        traces.append({**dots, "mode": mode, "line": line, "error_y": {**plot.errors(above, below), "color": color}})
    if limits:
        hover = [f"{name}: 0 in {number(r.units or 0)}, so below {bound(r.high or 1)}" for r in limits]
        at = [r.x for r in limits], [r.high for r in limits]
        dots = plot.dots(name, *at, hover, symbol=f"triangle-down{hollow}", size=17 if dashed else 11, color=color)
        traces.append({**dots, "showlegend": not values})
    return [{**trace, "legendgroup": plot.text(name, 400)} for trace in traces]
