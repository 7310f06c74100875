"""CSV tables: a header, then the parameters and the time of one configuration in each row."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterator, Sequence

from search_spaces.parameters import Value
from workloads.errors import BadInput, suggest
from workloads.replay.numerals import decimal_mark, is_number, number
from workloads.replay.recording import MAX_COLUMNS, MAX_ROWS, TIME, Row, measured, time_factor

Line = tuple[int, list[str]]  # its number in the file, and its cells

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # rows that are not empty
_FAILED = re.compile(r"|[-–—]+|n/?a|#.+|nan|[+-]?inf(inity)?|null|none|fail(ed)?|error|timeout|oom|\w+Config", re.I)
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]|#{3,}")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|average:?", re.I)
_TRUTHS = {"true": True, "false": False}


def csv_rows(text: str, metrics: Sequence[str] | None, decimal: str | None) -> Iterator[Row]:
    """Yields the table's rows. Raises BadInput, with the line, where a cell could be read in two ways or in none."""
    separator, header_line, header = _header(text)
    lines = list(itertools.islice(_body(text, separator, header_line, header), MAX_ROWS + 1))
    columns = _columns(header, lines)
    results = _measured_columns(list(columns), metrics)
    parameters = {name: column for name, column in columns.items() if name not in results}
    if not parameters:
        raise BadInput("it has no parameter columns; put them before the time")
    mark = decimal or _decimal(lines, [columns[name] for name in results], list(parameters.values()), separator)
    value = functools.cache(functools.partial(_value, decimal=mark))
    for line, cells in lines:
        place = f"line {line}"
        for name, column in parameters.items():
            if not cells[column] or _SPREADSHEET_ERROR.fullmatch(cells[column]):
                raise BadInput(f"{place} has no value for {name}; fill it in, or remove the line")
        first = cells[min(columns.values())]
        if line == lines[-1][0] and _SUMMARY.fullmatch(first):
            raise BadInput(f"{place} is a summary ({first}) and no configuration; remove it")
        config = {name: value(cells[column]) for name, column in parameters.items()}
        figures, failure = {}, None
        for name, (metric, factor) in results.items():
            cell = cells[columns[name]]
            if (figure := number(cell, mark)) is not None:
                figures[metric] = figure * factor
            elif _FAILED.fullmatch(cell):
                failure = cell
            else:
                raise BadInput(
                    f"{place} has {name} = {cell[:50]!r}, which is not a number like 1{mark}5; "
                    "correct it, or leave it empty if the configuration failed"
                )
        yield measured(config, figures, place) if failure is None else Row(config, {}, place, failure)


def _lines(text: str, separator: str) -> Iterator[Line]:
    """Yields the lines that are not empty, with no spaces around their cells."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            if any(stripped):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise BadInput(f"line {reader.line_num} cannot be read ({error}); look for an unclosed quote") from None


def _header(text: str) -> tuple[str, int, list[str]]:
    """Returns the separator, and the header's line and cells.

    The header is a row of two or more names, as wide as the row below it. A row that names a time comes first, then the
    widest, then the highest. No library stands in for this: `csv.Sniffer` gives up on comments, a "sep=;" line and
    short rows, pandas on titles and joined tables, and CleverCSV finds the separator but not the header's line.
    """
    found = []
    for separator in _SEPARATORS:
        top = list(itertools.islice(_lines(text, separator), _HEADER_WITHIN))
        for (line, cells), (_, below) in itertools.pairwise([*top, (0, [])]):
            names = [cell for cell in cells if cell]
            timed = any(map(time_factor, names))
            if len(names) < 2 or any(map(is_number, names)):
                continue
            # Only a row that names a time may follow numbers, so that no row of data passes for the header.
            after_data = any(sum(map(is_number, above)) > 1 for at, above in top if at < line)
            if timed or (len(names) >= sum(map(bool, below)) and not after_data):
                found.append(((timed, len(names), -line), (separator, line, cells)))
    if not found:
        raise BadInput("it has no header; start it with a row that names the parameters and then time_ms")
    return max(found)[1]


def _body(text: str, separator: str, header_line: int, header: list[str]) -> Iterator[Line]:
    """Yields the lines of data below the header, each as wide as the header."""
    if len(header) > 2 * MAX_COLUMNS:
        raise BadInput(f"it has {len(header):,} columns, and the limit is {MAX_COLUMNS}")
    for line, cells in _lines(text, separator):
        is_comment = cells[0].startswith("#") and not any(map(is_number, cells))
        if line <= header_line or cells == header or is_comment:  # joined tables repeat their header
            continue
        if any(cells[len(header) :]):
            raise BadInput(f"line {line} has more cells than the header; quote any value that holds {separator!r}")
        if any("\n" in cell for cell in cells):
            raise BadInput(f"a cell that ends in line {line} spans several lines; look for an unclosed quote")
        yield line, cells[: len(header)] + [""] * (len(header) - len(cells))


def _columns(header: list[str], lines: list[Line]) -> dict[str, int]:
    """Returns the named columns. One without a name must be empty, or number the rows as pandas and R do."""
    columns: dict[str, int] = {}
    for column, name in enumerate(header):
        if name in columns:
            raise BadInput(f"two columns are called {name!r}; rename or remove one")
        if name:
            columns[name] = column
            continue
        cells = [row[column] for _, row in lines]
        numbers_the_rows = column == 0 and all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)
        if any(cells) and not numbers_the_rows:
            raise BadInput(f"column {column + 1} has values but no name; name it in the header, or remove it")
    return columns


def _measured_columns(names: list[str], metrics: Sequence[str] | None) -> dict[str, tuple[str, float]]:
    """Returns, for each measured column, its metric's name and the factor that gives that metric."""
    if metrics is None:
        metrics = names[-1:]
        if times := [name for name in names[:-1] if time_factor(name)]:
            raise BadInput(
                f"{times[0]} is not the last column, so it would count as a parameter; move it there, or name the "
                f'measured columns in [problem], as in metrics = ["{times[0]}"]'
            )
    results: dict[str, tuple[str, float]] = {}
    for name in metrics:
        if name not in names:
            raise BadInput(f"it has no column {name!r}; {suggest(name, names)}")
        factor = time_factor(name)
        is_the_time = name == TIME or (TIME not in metrics and all(other != TIME for other, _ in results.values()))
        results[name] = (TIME, factor) if factor and is_the_time else (name, 1.0)
    return results


def _decimal(lines: list[Line], results: list[int], parameters: list[int], separator: str) -> str:
    """Returns the decimal mark. The measured columns decide first, since a parameter may be a text such as "16,16"."""
    if mark := decimal_mark(cells[i] for columns in (results, parameters) for _, cells in lines for i in columns):
        return mark
    doubtful = ",." if separator == ";" else ","
    for line, cells in lines:
        for cell in cells:
            if any(mark in cell for mark in doubtful) and is_number(cell):
                raise BadInput(
                    f"line {line} has {cell}, which may be {number(cell, '.')} or {number(cell, ',')}; "
                    'add decimal = "." or decimal = "," to [problem]'
                )
    return "."


def _value(cell: str, decimal: str) -> Value:
    value = number(cell, decimal)
    return _TRUTHS.get(cell.lower(), cell) if value is None else value
