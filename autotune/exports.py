"""Results as JSON values and CSV text, the same wherever they are printed or saved."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from autotune.records import TrialRecord, Winner

UNFINISHED = "unfinished: it is still running, or its controller was killed"

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_GROUPS = ("parameters", "metrics")


def trial_json(trial: TrialRecord) -> dict[str, Any]:
    """The public form of a trial, which has three states: one that has not ended counts as failed."""
    running = trial.state == "running"
    return {
        "number": trial.number,
        "state": "failed" if running else trial.state,
        "parameters": dict(trial.parameters),
        "metrics": dict(trial.metrics),
        "error": UNFINISHED if running else trial.error,
    }


def winner_json(winner: Winner) -> dict[str, Any]:
    """A finalist's `speedup` over the default is [estimate, low, high]."""
    finalists = [
        {
            "parameters": dict(each.parameters),
            "metrics": dict(each.metrics),
            "role": each.role,
            "default": each.is_default,
            "speedup": each.gain and list(each.gain),
        }
        for each in winner.finalists
    ]
    summary = {"parameters": dict(winner.parameters), "metrics": dict(winner.metrics)}
    return summary | {"verdict": list(winner.verdict), "finalists": finalists}


def flat(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Gives each parameter and metric a column. A name that two would share is written `parameters.NAME`."""
    columns: list[tuple[str, str | None]] = []
    for key in _keys(rows):
        columns += [(key, name) for name in _keys([row[key] for row in rows])] if key in _GROUPS else [(key, None)]
    names = [key if name is None else name for key, name in columns]
    titles = [key if name is None else name if names.count(name) == 1 else f"{key}.{name}" for key, name in columns]
    return [
        {
            title: row.get(key) if name is None else row[key].get(name)
            for title, (key, name) in zip(titles, columns, strict=True)
        }
        for row in rows
    ]


def csv_text(rows: Sequence[Mapping[str, Any]]) -> str:
    """A header of every key, and a line per row. Text that a spreadsheet would compute gets a leading apostrophe."""
    if not (columns := _keys(rows)):
        return ""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _keys(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    text = str(value).encode(errors="backslashreplace").decode()
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text
