"""Metrics against one parameter, for one study or for one on each hardware. A line joins only like with like."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from autotune.report.blocks import Figure, Row
from autotune.report.charts import plot
from autotune.report.charts.series import Point, Series, out_of_memory, series_along
from autotune.report.view import StudyView
from autotune.wording import finite, literal, metric_text, number, settings, shortened, words
from search_spaces.parameters import Config
from workloads.contract import Chart

KNEE = 0.95  # of the best value
LOOSE = "other settings"  # the name of the dots that lie on no line
MOST_OTHER_LINES = 3  # beside those through the best settings


@dataclass(frozen=True)
class Line:
    """A series, with how it is drawn."""

    series: Series
    name: str
    color: str
    dash: str


def curve(chart: Chart, views: Sequence[StudyView]) -> list[Figure]:
    """Returns a figure of the curves, with their winners, their knees and the values that ran out of memory."""
    lines, loose = _lines(chart, views)
    too_large = [out_of_memory(view, chart.x) for view in views]
    points = [point for series in (*(line.series for line in lines), *loose) for point in series.points]
    xs = [point.x for point in points] + [x for sizes in too_large for x in sizes]
    if len(set(xs)) < 2 or not lines:
        return []
    metric = lines[0].series.metric
    knees = [(line.series, knee) for line in lines if line.series.metric == metric and (knee := _knee(line.series))]
    traces = [*_loose_dots(loose), *map(_trace, lines), *_marks(lines)]
    if knees:
        hover = [f"knee: {chart.x} = {literal(knee.x)}" for _, knee in knees]
        at = [knee.x for _, knee in knees], [knee.y for _, knee in knees]
        traces.append(plot.dots("knee", *at, hover, symbol="circle-open", size=22, color="ink", line={"width": 1.5}))
    rows: list[Row] = []
    for name, series in (*((line.name, line.series) for line in lines), *((LOOSE, series) for series in loose)):
        head = series.view.hardware, series.view.comparable_name(series.metric), series.changes or None
        knee = next((point for owner, point in knees if owner is series), None)
        for p in series.points:
            cells = [*head, p.x, p.y, p.error, p.trial, _remark(series, p, knee)]
            rows.append(plot.row(cells, plot.place(name, p.x, p.y)))
    ys = [point.y for point in points]
    title = chart.unit or lines[0].series.view.comparable_name(metric)
    layout: plot.Json = {
        "xaxis": plot.axis(chart.x, xs, log=chart.log_x, ticks=True),
        "yaxis": plot.axis(title, ys, rangemode="tozero" if min(ys) >= 0 else "normal"),
    }
    layout["annotations"] = [plot.label(mark.label, mark.x, mark.y, layout) for mark in chart.marks]
    if any(too_large):
        traces += _memory_crosses(views, too_large)
        layout |= _memory_strip(layout, len(views))
        for view, sizes in zip(views, too_large, strict=True):
            for x in sizes:
                cells = [view.hardware, None, None, x, None, None, None, "out of memory"]
                rows.append(plot.row(cells, plot.place(_memory_name(view, views), x, None)))
    note = _note(chart, lines)
    if loose:
        note += " Grey dots are trials with other settings."
    if knees:
        note = f"{_knee_sentence(chart.x, knees, len(views) > 1)} {note}"
    if len(views) == 1:
        note += _confirmed_sentence(lines[0].series)
    columns = ["hardware", "metric", "other_settings", chart.x, "value", "standard_error", "trial", "remark"]
    return [Figure(chart.title, traces, layout, columns, rows, note.strip())]


def speedup(chart: Chart, views: Sequence[StudyView]) -> list[Figure]:
    """Returns a figure of speed-up and one of parallel efficiency. Each line is relative to its smallest `x`."""
    lines = [line for line in _lines(chart, views)[0] if _has_ratios(line.series)]
    if not lines:
        return []
    relative = [replace(line, series=_relative(line.series)) for line in lines]
    shares = [replace(line, series=_efficiency(line.series)) for line in relative]
    gain_rows: list[Row] = []
    share_rows: list[Row] = []
    for line, gain_line, share_line in zip(lines, relative, shares, strict=True):
        head = line.series.view.hardware, line.series.metric, line.series.changes or None
        for p, gain, share in zip(line.series.points, gain_line.series.points, share_line.series.points, strict=True):
            cells = [*head, p.x, p.y, gain.y, gain.error, share.y, p.trial]
            gain_rows.append(plot.row(cells, plot.place(line.name, p.x, gain.y)))
            share_rows.append(plot.row(cells, plot.place(line.name, p.x, share.y)))
    gains = [*(_trace(line, "speed-up") for line in relative), *_marks(relative)]
    efficiencies = [*(_trace(line, "efficiency") for line in shares), *_marks(shares)]
    xs = sorted({point.x for line in lines for point in line.series.points})
    bases = sorted({line.series.points[0].x for line in lines})
    for base_x in bases:
        name = "ideal" if len(bases) == 1 else f"ideal from {number(base_x)}"
        reach = [x for x in xs if x >= base_x]
        gains.append(plot.reference(name, reach, [x / base_x for x in reach]))
    efficiencies.append(plot.reference("ideal", [xs[0], xs[-1]], [1, 1]))
    across = plot.axis(chart.x, xs, log=chart.log_x, ticks=True)
    gain_axis = plot.axis("speed-up", [y for line in gains for y in line["y"]], log=chart.log_x, rangemode="tozero")
    share_axis = plot.axis("efficiency", rangemode="tozero", tickformat=".0%")
    columns = ["hardware", "metric", "other_settings", chart.x, "value", "speedup", "standard_error", "efficiency"]
    columns.append("trial")
    note = f"Each line is relative to its own point at {chart.x} = {' or '.join(map(number, bases))}. "
    for view in views:
        if sizes := out_of_memory(view, chart.x):
            where = f" on {view.hardware}" if len(views) > 1 else ""
            note += f"{chart.x} = {', '.join(map(literal, sizes))} ran out of memory{where}. "
    note += _note(chart, lines)
    share_title = f"Efficiency against {words(chart.x)}"
    share_note = "The speed-up as a share of the ideal."
    return [
        Figure(chart.title, gains, {"xaxis": across, "yaxis": gain_axis}, columns, gain_rows, note.strip()),
        Figure(share_title, efficiencies, {"xaxis": across, "yaxis": share_axis}, columns, share_rows, share_note),
    ]


def _lines(chart: Chart, views: Sequence[StudyView]) -> tuple[list[Line], list[Series]]:
    """Returns the lines to draw, and the series of the first metric that are left as loose dots.

    Each metric has its line through the best settings. Other settings get lines where they are few, or where that line
    is a single point, as it is in a study that had no time to measure the rest.
    """
    lines, loose = [], []
    for index, view in enumerate(views):
        first, *further = (series_along(view, chart.x, metric) for metric in chart.y)
        others = [series for series in first if series.changes and len(series.points) > 1]
        has_held_line = any(not series.changes and len(series.points) > 1 for series in first)
        if has_held_line and (len(views) > 1 or further or len(others) > MOST_OTHER_LINES):
            others = []
        others = others[: MOST_OTHER_LINES if len(views) == 1 else 1]
        held = [series for of_metric in (first, *further) for series in of_metric if not series.changes]
        for place, series in enumerate([*held, *others]):
            parts = [view.hardware if chart.x == "devices" else view.hardware_used] if len(views) > 1 else []
            if len(chart.y) > 1 or not (parts or others):
                parts.append(words(view.comparable_name(series.metric)))
            if series.changes or not parts:
                parts.append(series.changes or _held_text(view, chart.x) or _best_name([view]))
            color, dash = (index, place) if len(views) > 1 else (place, 0)
            lines.append(Line(series, ": ".join(parts), plot.color(color), plot.DASHES[dash % len(plot.DASHES)]))
        if len(views) == 1:
            loose = [series for series in first if series.changes and all(series is not each for each in others)]
    return lines, loose


def _held_text(view: StudyView, parameter: str) -> str:
    return shortened(settings(view.best_parameters or {}, [name for name in view.searched if name != parameter]), 200)


def _knee(series: Series) -> Point | None:
    """Returns the point at which a rising rate levels off, among those that meet the requirements, or None."""
    points = series.points
    if series.changes or len(points) < 3 or any(finite(point.x) is None for point in points):
        return None
    allowed = [point for point in points if not point.misses_a_requirement]
    best = max((point.y for point in allowed), default=0)
    if series.view.sign(series.metric) > 0 or best <= 0:
        return None
    return next(point for point in allowed if point.y >= KNEE * best)


def _knee_sentence(parameter: str, knees: Sequence[tuple[Series, Point]], names_hardware: bool) -> str:
    found = [literal(knee.x) + (f" on {series.view.hardware}" if names_hardware else "") for series, knee in knees]
    among = ""
    if any(point.misses_a_requirement for series, _ in knees for point in series.points):
        among = " of those that meet the requirements"
    sentence = f"The knee, the smallest {parameter} within 5% of the best{among}, is {', '.join(found)}."
    if all(knee is series.points[-1] and not out_of_memory(series.view, parameter) for series, knee in knees):
        sentence += " No larger one was measured, so the curve may rise further."
    return sentence


def _confirmed_sentence(series: Series) -> str:
    """Says why the star differs from the figure at the top of the page, and why a point may lie beyond it."""
    view, best = series.view, series.best
    if view.winner is None or best is None:
        return ""
    sentence = ""
    confirmed = view.comparable(view.winner.metrics, series.metric)
    if confirmed is not None and abs(confirmed - best.y) > (1 - KNEE) * abs(best.y):
        figure = metric_text(series.metric, view.winner.metrics, view.metric(series.metric))
        sentence = f" The star is from the search; on new inputs the winner had {figure}."
    sign = view.sign(series.metric)
    later = [point for point in series.points if point.trial is None and not point.misses_a_requirement]
    if series.metric == view.objective and any(sign * (best.y - p.y) > (1 - KNEE) * abs(best.y) for p in later):
        sentence += " A better point was measured only after the search, so it could not win; more trials may find it."
    return sentence


def _remark(series: Series, point: Point, knee: Point | None) -> str | None:
    remarks = {
        _best_name([series.view]): point is series.best,
        "knee": point is knee,
        "misses a requirement": point.misses_a_requirement,
    }
    return ", ".join(remark for remark, holds in remarks.items() if holds) or None


def _has_ratios(series: Series) -> bool:
    is_positive = all((finite(point.x) or 0) > 0 and point.y > 0 for point in series.points)
    return len(series.points) > 1 and is_positive and not series.view.is_count(series.metric)


def _relative(series: Series) -> Series:
    base, points = series.points[0], []
    for point in series.points:
        ratio = base.y / point.y if series.view.sign(series.metric) > 0 else point.y / base.y
        error = None
        if point is not base and point.error is not None and base.error is not None:
            error = ratio * math.hypot(point.error / point.y, base.error / base.y)
        points.append(replace(point, y=ratio, error=error))
    return replace(series, points=points)


def _efficiency(gains: Series) -> Series:
    base = gains.points[0].x
    points = [replace(p, y=p.y * base / p.x, error=p.error and p.error * base / p.x) for p in gains.points]
    return replace(gains, points=points)


def _trace(line: Line, quantity: str = "") -> plot.Json:
    points = plot.thinned(line.series.points)
    hover = [(f"{quantity}: {number(p.y, 3)}\n" if quantity else "") + _hover(line.series, p) for p in points]
    return plot.trace(
        line.name,
        [point.x for point in points],
        [point.y for point in points],
        hover,
        mode="lines+markers",
        line={"color": line.color, "dash": line.dash, "width": 1.2 if line.series.changes else 2.2},
        marker={"symbol": ["circle-open" if p.is_pruned else "circle" for p in points], "size": 7, "color": line.color},
        error_y={**plot.errors([point.error for point in points]), "color": line.color},
    )


def _hover(series: Series, point: Point) -> str:
    return series.view.describe(point.source, [series.metric])


def _dots(name: str, points: Sequence[tuple[Series, Point]], **marker: Any) -> list[plot.Json]:
    points = plot.thinned(points)
    xs, ys = [point.x for _, point in points], [point.y for _, point in points]
    return [plot.dots(name, xs, ys, [_hover(*pair) for pair in points], **marker)] if points else []


def _loose_dots(loose: Sequence[Series]) -> list[plot.Json]:
    points = [(series, point) for series in loose for point in series.points]
    return _dots(LOOSE, points, color="muted", size=5, opacity=0.6)


def _marks(lines: Sequence[Line]) -> list[plot.Json]:
    """The marks on the lines' points: those that miss a requirement, and the best settings."""
    every = [line.series for line in lines]
    missing = [(series, point) for series in every for point in series.points if point.misses_a_requirement]
    best = [(series, series.best) for series in every if series.best and series.metric == every[0].metric]
    return [
        *_dots("misses a requirement", missing, symbol="square-open", size=13, color=plot.color(4)),
        *_dots(_best_name([series.view for series, _ in best]), best, **plot.WINNER_MARKER),
    ]


def _best_name(views: Sequence[StudyView]) -> str:
    return "winner" if all(view.winner for view in views) else "best so far"


def _memory_crosses(views: Sequence[StudyView], too_large: Sequence[Mapping[Any, Config]]) -> list[plot.Json]:
    traces = []
    for index, (view, sizes) in enumerate(zip(views, too_large, strict=True)):
        if sizes:
            name = _memory_name(view, views)
            hover = [name + "\n" + settings(config, view.searched, "\n") for config in sizes.values()]
            crosses = plot.dots(name, sizes, [index] * len(sizes), hover, symbol="x", size=9, color=plot.color(index))
            traces.append({**crosses, "yaxis": "y2", "showlegend": False})
    return traces


def _memory_name(view: StudyView, views: Sequence[StudyView]) -> str:
    return "out of memory" if len(views) == 1 else f"out of memory on {view.hardware}"


def _memory_strip(layout: plot.Json, studies: int) -> plot.Json:
    """Sets a labelled strip apart above the plot, where a cross cannot be read as a value."""
    edge = 1 - min(0.05 + 0.04 * studies, 0.25)
    label = {"tickvals": [(studies - 1) / 2], "ticktext": ["out of<br>memory"], "ticks": "", "tickfont": {"size": 11}}
    strip = {"domain": [edge, 1], "range": [-0.7, studies - 0.3], "anchor": "x", "fixedrange": True, **label}
    shade = {"type": "rect", "xref": "paper", "yref": "paper", "x0": 0, "x1": 1, "y0": edge, "y1": 1, "layer": "below"}
    return {
        "yaxis": {**layout["yaxis"], "domain": [0, edge - 0.04]},
        "yaxis2": {**strip, "showgrid": False, "showline": False},
        "shapes": [{**shade, "fillcolor": "rule", "opacity": 0.6, "line": {"width": 0}}],
    }


def _note(chart: Chart, lines: Sequence[Line]) -> str:
    every = [line.series for line in lines]
    points = [point for series in every for point in series.points]
    views = list({series.view.anchor: series.view for series in every}.values())
    parts = []
    if any(len(series.points) > 1 for series in every) and any(set(view.searched) - {chart.x} for view in views):
        held = "those of the best trial so far" if _best_name(views) != "winner" else "the winner's"
        if any(series.changes for series in every):
            parts.append(f"Along a line only {chart.x} changes. The other settings are {held}, or as the legend says.")
        elif len(views) > 1:
            parts.append(f"On each hardware, the other settings are held at {held}.")
        else:
            parts.append(f"The other settings are held at {held}: {_held_text(views[0], chart.x)}.")
    if any(point.error for point in points):
        parts.append("Bars are ± one standard error.")
    if any(point.is_pruned for point in points):
        parts.append("Hollow points were stopped early.")
    helps = {series.metric: series.view.metric(series.metric).get("help") for series in every}
    if len(helps) > 1 and any(helps.values()):
        named = [words(name) + (f" ({help.rstrip('.')})" if help else "") for name, help in helps.items()]
        parts.append(f"The lines show {' and '.join(named)}.")
    return " ".join(parts) + plot.thinning_note(*(series.points for series in every))
