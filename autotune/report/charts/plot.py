"""Pieces of Plotly figures, as plain JSON. Plotly reads some HTML in any text, so all text passes through here.

The colours "ink", "muted", "rule" and "card" follow the reader's theme.
"""

import html
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from autotune.report.blocks import DrawnRow, Place
from autotune.wording import finite, literal, number, shortened, words

T = TypeVar("T")
Json = dict[str, Any]

# After Okabe and Ito: told apart by colour-blind readers, and visible on white and on black.
COLORS = ("#1f83c9", "#e07b00", "#009e73", "#cc79a7", "#d1432b", "#56b4e9", "#a89a00", "#8a6fdf")
DASHES = ("solid", "dash", "dashdot", "dot")
WINNER_MARKER = {"symbol": "star", "size": 15, "color": COLORS[4], "line": {"width": 1, "color": "card"}}
MAX_POINTS = 1500  # of one trace; more would make an SVG slow to draw and no easier to read


def color(index: int) -> str:
    """Returns the colour of the series with this index."""
    return COLORS[index % len(COLORS)]


def in_order(value: Any) -> tuple[bool, Any]:
    """A sort key for an axis's values: numbers first, and then texts."""
    return isinstance(value, str), value


def text(value: Any, length: int = 80) -> str:
    """Returns `value` as text that Plotly shows as it is, cut to `length`."""
    return html.escape(shortened(literal(value), length), quote=False).replace("\n", "<br>")


def thinned(items: Sequence[T]) -> Sequence[T]:
    """Returns an even sample of at most MAX_POINTS of `items`."""
    return items[:: math.ceil(len(items) / MAX_POINTS) or 1]


def thinning_note(*groups: Sequence[Any]) -> str:
    """Returns a sentence for the caption if `thinned` leaves out any of these, and otherwise nothing."""
    crowded = any(len(group) > MAX_POINTS for group in groups)
    return " The dots are an even sample of the trials; the CSV has them all." if crowded else ""


def trace(name: str, x: Iterable[Any], y: Iterable[Any], hover: Iterable[str] | None = None, **style: Any) -> Json:
    """Returns a scatter trace, unless `style` gives another `type`."""
    made: Json = {"name": text(name), "series": name, "x": _coordinates(x), "y": _coordinates(y), **style}
    if hover is None:
        return {"hoverinfo": "skip", **made}
    return {"hoverinfo": "text", "hovertext": [text(line, 600) for line in hover], **made}


def dots(name: str, x: Iterable[Any], y: Iterable[Any], hover: Iterable[str], **marker: Any) -> Json:
    """Returns a trace of markers with no line."""
    return trace(name, x, y, hover, mode="markers", marker=marker, cliponaxis=False)


def place(series: str, x: Any, y: Any, column: str | None = None) -> Place:
    """Returns the point (x, y) of the trace named `series`. `column` names the one cell that the point shows."""
    x, y = _coordinates([x, y])
    return Place(series, x, y, column)


def row(cells: Iterable[Any], *places: Place) -> DrawnRow:
    """Returns a row of a figure's data, which is drawn at `places`."""
    return DrawnRow(cells, places)


def errors(above: Sequence[float | None], below: Sequence[float | None] | None = None) -> Json:
    """Returns error bars of these lengths. Without `below`, they are symmetric."""
    bars: Json = {"type": "data", "array": list(above), "thickness": 1.2, "width": 3}
    return bars if below is None else {**bars, "symmetric": False, "arrayminus": list(below)}


def reference(name: str, x: Iterable[Any], y: Iterable[Any]) -> Json:
    """Returns a dotted line to compare with."""
    return trace(name, x, y, mode="lines", line={"color": "muted", "dash": "dot", "width": 1.3})


def label(words: str, x: float, y: float, layout: Json, **style: Any) -> Json:
    """Returns an annotation at a point. On a log axis Plotly wants its place as an exponent."""
    if layout["xaxis"].get("type") == "log" and x > 0:
        x = math.log10(x)
    if layout["yaxis"].get("type") == "log" and y > 0:
        y = math.log10(y)
    box = {"bgcolor": "card", "opacity": 0.9, "arrowcolor": "ink", "arrowwidth": 1, "arrowhead": 0, "standoff": 6}
    return {"text": text(words), "x": x, "y": y, "ax": 0, "ay": -28, "font": {"size": 11}, **box, **style}


def axis(name: str, values: Iterable[Any] = (), *, log: bool | None = False, ticks: bool = False, **more: Any) -> Json:
    """Returns an axis for `values`. `log=None` takes a log scale for a wide range, and `ticks` marks each value."""
    given = list(dict.fromkeys(value for value in values if value is not None))
    made: Json = {"title": {"text": text(words(name))}}
    if any(isinstance(value, str | bool) for value in given):
        return {**made, "type": "category", **more}
    given = sorted(value for value in given if finite(value) is not None)
    positive = bool(given) and given[0] > 0
    if log is None:
        log = positive and given[-1] > 30 * given[0]
    made["type"] = "log" if positive and log else "linear"
    tiny = any(given) and max(map(abs, given)) < 1e-3
    made["exponentformat"] = "power" if tiny or (made["type"] == "log" and given[0] < 1e-3) else "SI"
    if ticks and len(given) <= 16:
        made |= {"tickvals": given, "ticktext": [number(value).replace(",", "") for value in given]}
    elif made["type"] == "log":
        made["dtick"] = "D2" if given[-1] < 300 * given[0] else 1
        made["minorloglabels"] = "complete"
    return {**made, **more}


def rate_axis(name: str, rates: Iterable[float]) -> tuple[Json, float]:
    """Returns an axis for rates, and where 0 goes on it: rates span decades, so 0 gets a tick below them."""
    given = set(rates)
    positive = [rate for rate in given if rate > 0]
    if len(positive) == len(given) or not positive or max(positive) < 10 * min(positive):
        return axis(name, given, log=None), 0
    zero = min(positive) / 4
    powers = [10.0**power for power in range(math.ceil(math.log10(2 * zero)), 1)]
    return axis(name, type="log", tickvals=[zero, *powers], ticktext=["0", *map(number, powers)]), zero


def _coordinates(values: Iterable[Any]) -> list[Any]:
    return [text(value, 200) if isinstance(value, str | bool) else value for value in values]
