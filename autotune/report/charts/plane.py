"""The trials in the plane of two parameters, coloured by a metric."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from autotune.records import AMPLIFIED, TrialRecord
from autotune.report.blocks import Figure, Row
from autotune.report.charts import plot
from autotune.report.view import StudyView
from autotune.wording import finite, number, settings, words
from workloads.contract import Chart

# Viridis from the best to the worst, without its darkest end, which a dark page would hide.
SCALE = [[0, "#f5d920"], [0.3, "#7ccf54"], [0.65, "#26969b"], [1, "#4a5fb0"]]
MARK_SYMBOLS = ("diamond", "triangle-up", "triangle-down", "cross", "pentagon", "hourglass")
SURE_SHARE = 1 / 4  # of the most units that a trial had
FEWEST_TO_CLIP = 8  # trials; the scale of fewer reaches to the worst


def plane(chart: Chart, view: StudyView) -> list[Figure]:
    """Returns a figure for the chart's colour, after one for the count of which that colour is only a sign.

    There is none where the measured trials do not differ in the two parameters.
    """
    color = chart.color or view.objective
    named = [*view.objectives, *(attempt.count for attempt in view.attempts), *view.study.metrics]
    counts = [name for name in named if view.metric(name).get("tie_breaker") == color and view.is_count(name)]
    metrics = [view.raced(name) for name in dict.fromkeys([*counts[:1], color])]
    figures = []
    for metric in metrics:
        title = chart.title if len(metrics) == 1 else f"{chart.title}: {words(metric)}"
        figures += _figure(title, chart, view, metric)
    return figures


def _figure(title: str, chart: Chart, view: StudyView, metric: str) -> list[Figure]:
    across, up = chart.x, chart.y[0]
    values, sign, is_count = view.comparable_by_trial(metric), view.sign(metric), view.is_count(metric)
    placed = [t for t in view.trials if None not in (finite(t.parameters.get(across)), finite(t.parameters.get(up)))]
    # The best are drawn last, on top.
    measured = sorted((t for t in placed if t.number in values), key=lambda t: -sign * values[t.number])
    if len({(trial.parameters[across], trial.parameters[up]) for trial in measured}) < 2:
        return []
    units = view.metric(view.raced(view.objective)).get("out_of") or view.metric(metric).get("out_of") or "units"
    sizes = _sizes(measured, units)

    def dots(name: str, trials: Sequence[TrialRecord], **marker: object) -> plot.Json:
        x, y = ([trial.parameters[parameter] for trial in trials] for parameter in (across, up))
        hover = [view.describe(trial, [metric, view.raced(view.objective)]) for trial in trials]
        return plot.dots(name, x, y, hover, **{"size": [sizes.get(trial.number, 7) for trial in trials], **marker})

    zeros = [trial for trial in measured if is_count and values[trial.number] == 0]
    colored = [trial for trial in measured if not is_count or values[trial.number] != 0]
    failed = [trial for trial in placed if trial.is_own_failure]
    zero_name = f"no {words(metric.removeprefix(AMPLIFIED))} seen"
    traces = []
    if failed:
        traces.append(dots("could not run", plot.thinned(failed), symbol="x", color="muted"))
    if colored:
        shown = plot.thinned(colored)
        ends = _scale_ends(colored[::-1], values, units)
        colors = _colors([values[trial.number] for trial in shown], *ends, view.comparable_name(metric))
        traces.append({**dots("trials", shown, opacity=1, line={"width": 0}, **colors), "showlegend": False})
    if zeros:
        hollow = {"symbol": "circle-open", "color": "ink", "opacity": 1, "line": {"width": 1}}
        traces.append(dots(zero_name, plot.thinned(zeros), **hollow))
    drawn = {"could not run": failed, "trials": colored, zero_name: zeros}
    rows: list[Row] = []
    for name, trial in sorted(((n, t) for n, trials in drawn.items() for t in trials), key=lambda pair: pair[1].number):
        x, y = trial.parameters[across], trial.parameters[up]
        cells = [f"trial {trial.number}", x, y, values.get(trial.number), trial.metrics.get(units), trial.state]
        rows.append(plot.row(cells, plot.place(name, x, y)))
    for index, mark in enumerate(chart.marks):
        symbol = f"{MARK_SYMBOLS[index % len(MARK_SYMBOLS)]}-open"  # a trial's dot shows through
        hover = [f"{mark.label}: {across} = {number(mark.x)}, {up} = {number(mark.y)}"]
        traces.append(plot.dots(mark.label, [mark.x], [mark.y], hover, symbol=symbol, size=13, color="ink"))
        rows.append(_landmark(mark.label, mark.x, mark.y))
    outline = {"size": 20, "color": plot.WINNER_MARKER["color"], "line": {"width": 1.5}}
    winner = view.winner.parameters if view.winner else None
    for name, config, symbol in (("default", view.study.default, "square-open"), ("winner", winner, "star-open")):
        if config and across in config and up in config:
            hover = [f"{name}: {settings(config, [across, up])}"]
            traces.append(plot.dots(name, [config[across]], [config[up]], hover, symbol=symbol, **outline))
            rows.append(_landmark(name, config[across], config[up]))
    layout: plot.Json = {
        "xaxis": plot.axis(across, [row[1] for row in rows], log=chart.log_x),
        "yaxis": plot.axis(up, [row[2] for row in rows]),
        "showlegend": True,
    }
    note = "Yellow is best." if colored else ""
    if len(colored) >= FEWEST_TO_CLIP:
        note += " The scale spans only the good trials, to tell them apart."
    if chart.marks:
        note += " The outlined marks are settings to compare with; see the legend."
    if len(set(sizes.values())) > 1:
        note += f" A larger dot had more {words(units.removeprefix(AMPLIFIED))}, so its colour is more certain."
    if others := [name for name in view.searched if name not in (across, up)]:
        note += f" The trials also differ in {', '.join(others)}."
    note += view.amplification_note + plot.thinning_note(colored, zeros, failed)
    columns = ["point", across, up, view.comparable_name(metric), units, "state"]
    return [Figure(title, traces, layout, columns, rows, note.strip())]


def _landmark(name: str, x: Any, y: Any) -> Row:
    return plot.row([name, x, y, None, None, None], plot.place(name, x, y))


def _sizes(trials: Sequence[TrialRecord], units: str) -> Mapping[int, float]:
    """Where a count is raced, trials get unequal numbers of units, and a dot's diameter shows how many."""
    counts = {trial.number: finite(trial.metrics.get(units)) or 1 for trial in trials}
    most = max(counts.values())
    return {trial: round(5 + 8 * math.sqrt(max(count / most, 0)), 1) for trial, count in counts.items()}


def _scale_ends(best_first: Sequence[TrialRecord], values: Mapping[int, float], units: str) -> tuple[float, float]:
    """The best and the worst value of a scale that spans at most the better half of the trials.

    One that reached the worst would give all good trials one colour. Trials of few units do not set it, since the best
    of those is mostly luck.
    """
    every = [values[trial.number] for trial in best_first]
    if len(every) < FEWEST_TO_CLIP:
        return every[0], every[-1]
    most = max(trial.metrics.get(units, 0) for trial in best_first)
    sure = [values[trial.number] for trial in best_first if trial.metrics.get(units, 0) >= SURE_SHARE * most]
    for spanned in (sure[: len(every) // 2 + 1], every[: len(every) // 2 + 1]):
        if len(set(spanned)) > 2:
            return spanned[0], spanned[-1]
    return every[0], every[-1]


def _colors(values: Sequence[float], best: float, worst: float, name: str) -> plot.Json:
    """Values beyond an end of the scale take its colour, and its label says so."""
    low, high = sorted((best, worst))
    is_log = low > 0 and high > 4 * low
    clipped = [min(max(value, low), high) for value in values]
    ticks = [low * (high / low) ** (step / 4) if is_log else low + (high - low) * step / 4 for step in range(5)]
    digits = next((digits for digits in range(3, 9) if len({number(tick, digits) for tick in ticks}) == 5), 3)
    labels = [number(tick, digits) for tick in ticks]
    if min(values) < low:
        labels[0] = f"≤ {labels[0]}"
    if max(values) > high:
        labels[-1] = f"≥ {labels[-1]}"
    if is_log:
        clipped, ticks = [math.log10(value) for value in clipped], [math.log10(tick) for tick in ticks]
    bar = {"title": {"text": plot.text(words(name)), "side": "right"}, "thickness": 10, "outlinewidth": 0}
    bar |= {"tickvals": ticks, "ticktext": labels}
    return {"color": clipped, "colorscale": SCALE, "reversescale": best > worst, "showscale": True, "colorbar": bar}
