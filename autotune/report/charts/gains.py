"""What each parameter gains in a metric of its own, such as a batch size in the time of its stage.

The objective dilutes such a gain by all the work that the parameter does not touch.
"""

from collections.abc import Sequence
from typing import Any

from autotune.report.blocks import TableBlock
from autotune.report.charts.series import series_along
from autotune.report.view import StudyView
from workloads.contract import Chart

_COLUMNS = (
    *("parameter", "metric", "default", "best", "at_default", "at_best", "gain", "gain_over_worst"),
    *("winner", "gain_in_finals"),
)
_NOTE = (
    "A gain above 1 is for the better. The first two are read off the curves, with the other parameters held at the "
    "best settings; the best of several noisy points looks better than it is. The gain in the finals is the whole "
    "winner's over the default, in that metric, on new measurements."
)


def gains(charts: Sequence[Chart], view: StudyView) -> list[TableBlock]:
    """Returns a table with a row for each searched parameter whose curve is not of an objective, if there is any."""
    own = [chart for chart in charts if chart.kind == "curve" and chart.y[0] not in view.objectives]
    rows = [row for chart in own if chart.x in view.searched and (row := _row(view, chart.x, chart.y[0]))]
    table = TableBlock("What each parameter gains in its own metric", _COLUMNS, rows, _NOTE)
    return [table.without_empty_columns()] if rows else []


def _row(view: StudyView, parameter: str, metric: str) -> list[Any] | None:
    sign, default = view.sign(metric), (view.study.default or {}).get(parameter)

    def gain(before: float | None, after: float | None) -> float | None:
        if before is None or after is None or min(before, after) <= 0:
            return None
        return round((before / after) ** sign, 2)

    points = next((series.points for series in series_along(view, parameter, metric) if not series.changes), ())
    allowed = sorted((point for point in points if not point.misses_a_requirement), key=lambda point: sign * point.y)
    if not allowed:
        return None
    best, at_default = allowed[0], next((point.y for point in points if point.x == default), None)
    over_worst = gain(allowed[-1].y, best.y) if len(allowed) > 1 else None
    row = [parameter, view.comparable_name(metric), default, best.x, at_default, best.y]
    row += [gain(at_default, best.y) if len(points) > 1 else None, over_worst]
    winner = view.winner.finalist if view.winner else None
    if winner is None:
        return [*row, None, None]
    in_finals = gain(view.comparable(view.default_metrics, metric), view.comparable(winner.metrics, metric))
    return [*row, winner.parameters.get(parameter), in_finals]
