"""What a page is made of. Text is plain here; whatever shows it escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

Row = Sequence[Any]


@dataclass(frozen=True)
class TableBlock:
    title: str
    columns: Sequence[str]
    rows: Sequence[Row]
    note: str = ""
    links: Sequence[str] = ()  # per row: the anchor that its first cell leads to
    marked: int | None = None  # the row that stands out

    def without_empty_columns(self) -> "TableBlock":
        kept = [index for index in range(len(self.columns)) if any(row[index] is not None for row in self.rows)]
        return replace(
            self, columns=[self.columns[i] for i in kept], rows=[[row[i] for i in kept] for row in self.rows]
        )


@dataclass(frozen=True)
class Figure:
    """`traces` and `layout` are Plotly's, with their text escaped by `plot`. The rows are what it saves as CSV."""

    title: str
    traces: Sequence[Mapping[str, Any]]
    layout: Mapping[str, Any]
    columns: Sequence[str]
    rows: Sequence[Row]
    note: str = ""


@dataclass(frozen=True)
class Sentences:
    lines: Sequence[str]


@dataclass(frozen=True)
class Facts:
    title: str
    facts: Mapping[str, str]


@dataclass(frozen=True)
class CodeBlock:
    title: str
    text: str
    file_name: str = ""  # offers it as a file
    note: str = ""
    folded: bool = False


Block = TableBlock | Figure | Sentences | Facts | CodeBlock


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
