"""The trials in the plane of two parameters, coloured by a metric."""

import math
from collections.abc import Sequence

from autotune.records import TrialRecord
from autotune.report.blocks import Figure, Row
from autotune.report.charts import plot
from autotune.report.view import StudyView
from autotune.wording import finite, number, settings, words
from workloads.contract import Chart

# Viridis without its darkest end, which a dark page would hide.
SCALE = [[0, "#4a5fb0"], [0.35, "#26969b"], [0.7, "#7ccf54"], [1, "#f5d920"]]


def plane(chart: Chart, view: StudyView) -> list[Figure]:
    """Returns the figure, or none where the trials do not differ in the two parameters."""
    across, up, objective = chart.x, chart.y[0], view.raced(view.objective)
    metric = view.raced(chart.color or view.objective)
    placed = [t for t in view.trials if None not in (finite(t.parameters.get(across)), finite(t.parameters.get(up)))]
    if len({(trial.parameters[across], trial.parameters[up]) for trial in placed}) < 2:
        return []
    values = view.comparable_by_trial(metric)
    is_count = view.is_count(metric)
    units = view.metric(metric).get("out_of") or ""

    def dots(name: str, trials: Sequence[TrialRecord], **marker: object) -> plot.Json:
        x, y = ([trial.parameters[parameter] for trial in trials] for parameter in (across, up))
        return plot.dots(name, x, y, [view.describe(trial, [metric, objective]) for trial in trials], **marker)

    # The best are drawn last, on top.
    measured = sorted((t for t in placed if t.number in values), key=lambda t: -view.sign(metric) * values[t.number])
    zeros = [trial for trial in measured if is_count and values[trial.number] == 0]
    colored = [trial for trial in measured if not is_count or values[trial.number] != 0]
    failed = [trial for trial in placed if trial.state == "failed"]
    traces = []
    if failed:
        traces.append(dots("failed", plot.thinned(failed), symbol="x", size=7, color="muted"))
    if colored:
        shown = plot.thinned(colored)
        colors = _colors([values[trial.number] for trial in shown], view.comparable_name(metric))
        traces.append({**dots("trials", shown, size=10, **colors), "showlegend": False})
    if zeros:
        traces.append(dots(f"no {words(metric)}", plot.thinned(zeros), symbol="circle-open", size=9, color="ink"))
    rows: list[Row] = [
        [f"trial {t.number}", t.parameters[across], t.parameters[up], values.get(t.number), t.state] for t in placed
    ]
    winner = view.winner.parameters if view.winner else None
    for name, config, symbol in (("default", view.study.default, "square-open"), ("winner", winner, "star")):
        if config and across in config and up in config:
            hover = [f"{name}: {settings(config, [across, up])}"]
            marker = {"symbol": symbol, "size": 15, "color": plot.COLORS[4], "line": {"width": 1.5, "color": "card"}}
            traces.append(plot.dots(name, [config[across]], [config[up]], hover, **marker))
            rows.append([name, config[across], config[up], None, None])
    if marks := chart.marks:
        hover = [f"{mark.label}: {number(mark.x)}, {number(mark.y)}" for mark in marks]
        xs, ys = [mark.x for mark in marks], [mark.y for mark in marks]
        diamonds = plot.dots("", xs, ys, hover, symbol="diamond", size=8, color="ink")
        traces.append({**diamonds, "showlegend": False})
        rows += [[mark.label, mark.x, mark.y, None, None] for mark in marks]
    layout: plot.Json = {
        "xaxis": plot.axis(across, [row[1] for row in rows], log=chart.log_x),
        "yaxis": plot.axis(up, [row[2] for row in rows]),
        "showlegend": True,
    }
    # Labels fan out from the highest mark to the lowest, so that those of close marks do not meet.
    ranked = sorted(marks, key=lambda mark: -mark.y)
    offsets = [-30 + 60 * place / max(len(ranked) - 1, 1) or 1 for place in range(len(ranked))]
    layout["annotations"] = [
        plot.label(mark.label, mark.x, mark.y, layout, ax=0 if abs(offset) > 15 else 70, ay=offset)
        for mark, offset in zip(ranked, offsets, strict=True)
    ]
    note = f"Trials get unequal numbers of {units}, so the colour is a rate. " if is_count else ""
    if others := [name for name in view.searched if name not in (across, up)]:
        note += f"They also differ in {', '.join(others)}."
    columns = ["point", across, up, view.comparable_name(metric), "state"]
    note += view.amplification_note + plot.thinning_note(colored, zeros, failed)
    return [Figure(chart.title, traces, layout, columns, rows, note)]


def _colors(values: Sequence[float], name: str) -> plot.Json:
    bar: plot.Json = {"title": {"text": plot.text(words(name)), "side": "right"}, "thickness": 10, "outlinewidth": 0}
    low, high = min(values), max(values)
    if low > 0 and high > 20 * low:
        values = [math.log10(value) for value in values]
        powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
        bar |= {"tickvals": list(powers), "ticktext": [number(10.0**power) for power in powers]}
    return {"color": values, "colorscale": SCALE, "showscale": True, "colorbar": bar}
