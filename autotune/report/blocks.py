"""What a page is made of. Text is plain here; whatever shows it escapes it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

Row = Sequence[Any]


class Place(NamedTuple):
    """Where a figure draws a row of its data, or would if the series were not thinned."""

    series: str  # the name of a trace
    x: Any  # None where a zoom along this axis leaves it in view
    y: Any
    column: str | None = None  # the cell that only this series shows, in a row that has several places


class DrawnRow(list[Any]):
    """A row of a figure's data. The page saves it only while one of its places is in view."""

    def __init__(self, cells: Iterable[Any], places: Sequence[Place]) -> None:
        super().__init__(cells)
        self.places = places


@dataclass(frozen=True)
class TableBlock:
    """A table that the reader can sort, filter and save."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Row]
    note: str = ""
    links: Sequence[str] = ()  # per row: the anchor that its first cell leads to
    marked: int | None = None  # the row that stands out

    def without_empty_columns(self) -> "TableBlock":
        """Returns the table less the columns that hold nothing but None."""
        kept = [index for index in range(len(self.columns)) if any(row[index] is not None for row in self.rows)]
        return replace(
            self, columns=[self.columns[i] for i in kept], rows=[[row[i] for i in kept] for row in self.rows]
        )


@dataclass(frozen=True)
class Figure:
    """A chart. `traces` and `layout` are Plotly's, with their text escaped by `plot`. It saves `rows` as CSV.

    `plot.row` makes a row that follows the reader's zoom and hidden series. Any other row is always saved.
    """

    title: str
    traces: Sequence[Mapping[str, Any]]
    layout: Mapping[str, Any]
    columns: Sequence[str]
    rows: Sequence[Row]
    note: str = ""


@dataclass(frozen=True)
class Sentences:
    """Paragraphs of running text."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Facts:
    """A card of names and values."""

    title: str
    facts: Mapping[str, str]


@dataclass(frozen=True)
class CodeBlock:
    """Text in a fixed-width font, such as a study file or a program's output."""

    title: str
    text: str
    file_name: str = ""  # offers it as a file
    note: str = ""
    folded: bool = False


Block = TableBlock | Figure | Sentences | Facts | CodeBlock


@dataclass(frozen=True)
class Section:
    """A heading over some blocks. One that has none is left out."""

    title: str
    blocks: Sequence[Block]
