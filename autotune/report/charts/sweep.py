"""A metric against the one key of [problem] in which studies differ, tuned beside default."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any

from autotune.report.blocks import Figure, Row
from autotune.report.charts import plot
from autotune.report.readings import SETTINGS, Reading, confirmed_metrics, estimate, reading
from autotune.report.view import StudyView
from autotune.wording import bound, differing, finite, literal, number, settings, words


def sweeps(views: Sequence[StudyView]) -> list[Figure]:
    """Returns a figure for each metric and each key of [problem] in which the confirmed studies differ."""
    questions: dict[tuple[str, str], list[StudyView]] = defaultdict(list)
    for view in sorted(views, key=lambda view: view.winner.created if view.winner else ""):
        if view.winner and not view.is_joint:
            for metric in confirmed_metrics(view):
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
    """Studies alike in hardware, goal and all other keys, by their value of `key`. The last of a value counts."""
    alike: dict[str, list[tuple[Any, StudyView]]] = defaultdict(list)
    for view in views:
        if key in view.problem:
            rest = json.dumps([view.hardware, _goal(view), {**view.problem, key: None}], sort_keys=True)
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
    several_devices = len({view.hardware for view in firsts}) > 1
    several_goals = len(set(map(_goal, firsts))) > 1
    is_count, name = firsts[0].is_count(metric), firsts[0].comparable_name(metric)
    is_per_round = all(view.metric(metric).get("rounds") for members in series for view in members.values())
    if is_per_round:
        name += "_per_round"
    traces = []
    rows: list[Row] = []
    for index, (first, members) in enumerate(zip(firsts, series, strict=True)):
        labels = [settings(first.problem, apart), first.approach if _has_rival(first, firsts, apart) else ""]
        labels += [first.hardware] if several_devices else []
        labels += [_goal(first)] if several_goals else []
        for setting in SETTINGS:
            color, dashed = plot.color(index if len(series) > 1 else setting == "default"), setting == "default"
            for source, kind in ((reading, setting), (estimate, f"{setting}, estimated")):
                points = {}
                for x in sorted(members, key=lambda x: math.inf if finite(x) is None else x):
                    if found := source(members[x], metric, setting):
                        points[x] = found.per_round(members[x].metric(metric)["rounds"]) if is_per_round else found
                legend = ", ".join(filter(None, [*labels, kind]))
                for x, point in points.items():
                    view, others = members[x], [_cell(members[x].problem.get(other)) for other in apart]
                    figures = astuple(point) if is_count else [point.value]
                    place = plot.place(legend, x, point.high if point.events == 0 else point.value)
                    rows.append(plot.row([view.approach, view.hardware, kind, *others, x, *figures], place))
                traces += _traces(legend, points, color, dashed, is_estimate=source is estimate)
    xs, ys = [x for members in series for x in members], [y for trace in traces for y in trace["y"]]
    layout = {
        "xaxis": plot.axis(key, xs, log=(is_count and not all(type(x) is int for x in xs)) or None, ticks=True),
        "yaxis": plot.axis(name, ys, log=is_count or None),
        "showlegend": True,
    }
    columns = ["study", "hardware", "setting", *apart, key, name]
    note = "Each point is one problem's confirmed result."
    if is_count:
        columns += [metric, firsts[0].metric(metric)["out_of"], "low", "high"]
        note += " Bars are 95% Clopper-Pearson intervals."
    if any(trace["marker"]["symbol"].startswith("triangle") for trace in traces):
        note += f" A triangle means no {words(metric)}: it is the upper limit."
    if any(row[2] not in SETTINGS for row in rows):
        note += " A diamond is an estimate with its own 95% interval, and is no bound."
    title = f"{words(name).capitalize()} against {words(key)}"
    return Figure(title, traces, layout, columns, rows, note)


def _goal(view: StudyView) -> str:
    """A bound on a count is set anew for each problem, so it does not part the studies of one curve."""
    return ", ".join(map(words, view.objectives)) if view.attempts else view.goal


def _has_rival(first: StudyView, firsts: Sequence[StudyView], apart: Sequence[str]) -> bool:
    """Whether another curve has the same problems, hardware and goal, so that only its study tells them apart."""
    places = [(view.hardware, _goal(view), settings(view.problem, apart)) for view in (first, *firsts)]
    return places.count(places[0]) > 2


def _cell(value: Any) -> Any:
    return literal(value) if isinstance(value, list | tuple | Mapping) else value


def _traces(
    name: str, points: Mapping[Any, Reading], color: str, dashed: bool, *, is_estimate: bool
) -> list[plot.Json]:
    """A line through the measured values. Limits stand apart, since a line through them would claim a value."""
    values = {x: point for x, point in points.items() if point.events != 0}
    limits = {x: point for x, point in points.items() if point.events == 0}
    hollow = "-open" if dashed else ""
    traces = []
    if values:
        hover = [
            f"{name}: {number(r.value)}"
            + (f" ({number(r.events)} in {number(r.units)})" if r.events and r.units else "")
            for r in values.values()
        ]
        above = [r.high - r.value if r.high else None for r in values.values()]
        below = [r.value - r.low if r.low else None for r in values.values()]
        xs, ys = list(values), [r.value for r in values.values()]
        dots = plot.dots(name, xs, ys, hover, symbol=("diamond" if is_estimate else "circle") + hollow, size=7)
        line = {"color": color, "dash": "dash" if dashed else "solid"}
        mode = "markers" if is_estimate or isinstance(xs[0], str) else "lines+markers"
        traces.append({**dots, "mode": mode, "line": line, "error_y": {**plot.errors(above, below), "color": color}})
    if limits:
        hover = [f"{name}: 0 in {number(r.units or 0)}, so below {bound(r.high or 1)}" for r in limits.values()]
        at = list(limits), [r.high for r in limits.values()]
        dots = plot.dots(name, *at, hover, symbol=f"triangle-down{hollow}", size=17 if dashed else 11, color=color)
        traces.append({**dots, "showlegend": not values})
    return [{**trace, "legendgroup": plot.text(name, 400)} for trace in traces]
