"""The charts that a workload declared, and the drawing of those whose rows the winner's last sample holds."""

from collections.abc import Mapping, Sequence
from typing import Any

from autotune.report.blocks import Block, Figure, TableBlock
from autotune.report.charts import plot
from autotune.report.charts.curves import curve, speedup
from autotune.report.charts.gains import gains
from autotune.report.charts.plane import plane
from autotune.report.view import StudyView
from autotune.wording import finite, literal, number, words
from workloads.contract import Chart, Mark

CURVES = {"curve": curve, "speedup": speedup}


def of_study(view: StudyView) -> list[Block]:
    """Returns those of the workload's charts for which the study has something to draw."""
    blocks: list[Block] = [*gains(_charts(view), view)]
    for chart in _charts(view):
        if chart.kind in CURVES:
            blocks += CURVES[chart.kind](chart, [view])
        elif chart.kind == "plane":
            blocks += plane(chart, view)
        elif view.winner and chart.source:
            blocks += _from_details(chart, view.winner.details.get(chart.source))
    # Tables take a whole row, and would leave gaps between the figures.
    return sorted(blocks, key=lambda block: isinstance(block, TableBlock))


def across_devices(views: Sequence[StudyView]) -> list[Figure]:
    """Returns the curves of one problem's studies together. Each view is of another device model or count."""
    charts = {chart.title: chart for view in views for chart in _charts(view) if chart.kind in CURVES}
    return [figure for chart in charts.values() for figure in CURVES[chart.kind](chart, views)]


def _charts(view: StudyView) -> list[Chart]:
    marked = [{**chart, "marks": [Mark(**mark) for mark in chart.get("marks", ())]} for chart in view.study.charts]
    return [Chart(**fields) for fields in marked if fields["y"]]


def _from_details(chart: Chart, source: Any) -> list[Block]:
    records = [row for row in source if isinstance(row, Mapping)] if isinstance(source, list | tuple) else []
    value = _cell if chart.kind == "table" else finite
    names = [name for name in chart.y if any(value(record.get(name)) is not None for record in records)]
    if not names:
        return []
    columns = [chart.x, *names]
    rows = [[_cell(record.get(name)) for name in columns] for record in records]
    note = "From the winner's last measurement."
    if chart.kind == "table":
        return [TableBlock(chart.title, columns, rows, note)]
    xs = [row[0] for row in rows]
    series = {name: [finite(record.get(name)) for record in records] for name in names}
    if chart.kind == "bars" and not any(y for ys in series.values() for y in ys):
        return []
    if chart.kind == "lines" and len(records) < 2:  # one point is no line
        return [TableBlock(chart.title, columns, rows, note)]
    traces = []
    for index, (name, ys) in enumerate(series.items()):
        hover = [
            f"{chart.x} = {x}\n{name}: {'none' if y is None else number(y, 9)}" for x, y in zip(xs, ys, strict=True)
        ]
        style = {"type": "bar"} if chart.kind == "bars" else {"mode": "lines+markers"}
        traces.append(plot.trace(words(name), xs, ys, hover, marker={"color": plot.color(index)}, **style))
    for index, x in enumerate(xs):
        places = [plot.place(words(name), x, ys[index], name) for name, ys in series.items()]
        rows[index] = plot.row(rows[index], *places)
    title = chart.unit or (names[0] if len(names) == 1 else "")
    layout: plot.Json = {
        "xaxis": plot.axis(chart.x, xs, log=chart.log_x and chart.kind == "lines", ticks=True),
        "yaxis": plot.axis(title, [y for ys in series.values() for y in ys]),
        "barmode": "group",
    }
    layout["annotations"] = [plot.label(mark.label, mark.x, mark.y, layout) for mark in chart.marks]
    return [Figure(chart.title, traces, layout, columns, rows, note)]


def _cell(value: Any) -> Any:
    return literal(value) if isinstance(value, list | tuple | Mapping) else value
