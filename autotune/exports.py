"""Results as JSON values and CSV text, the same wherever they are printed or saved."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from autotune.records import TrialRecord, Winner

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_GROUPS = ("problem", "parameters", "metrics")


def trial_json(trial: TrialRecord) -> dict[str, Any]:
    """Returns the public form of a trial."""
    return {
        "number": trial.number,
        "state": trial.state,
        "parameters": dict(trial.parameters),
        "metrics": dict(trial.metrics),
        "error": trial.error,
    }


def winner_json(winner: Winner) -> dict[str, Any]:
    """Returns the public form of a winner. A finalist's `speedup` over the default is [estimate, low, high]."""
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
    """Gives each key of the problem, parameter and metric a column.

    A name that two would share is written `parameters.NAME`.
    """
    columns: list[tuple[str | None, str]] = []  # the group that holds the value, or None for the row, and its name
    for key in _keys(rows):
        if key in _GROUPS and isinstance(rows[0][key], Mapping):  # a winner's "problem" is a hash
            columns += [(key, name) for name in _keys([row[key] for row in rows])]
        else:
            columns.append((None, key))
    uses = Counter(name for _, name in columns)
    titled = {f"{group}.{name}" if group and uses[name] > 1 else name: (group, name) for group, name in columns}
    return [{title: (row[group] if group else row).get(key) for title, (group, key) in titled.items()} for row in rows]


def csv_text(rows: Sequence[Mapping[str, Any]]) -> str:
    """Returns `rows` as CSV under a header. Text that a spreadsheet would compute gets a leading apostrophe."""
    if not (columns := _keys(rows)):
        return ""
    return csv_table(columns, ([row.get(column) for column in columns] for row in rows))


def csv_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Returns `csv_text` of rows that are sequences, so that two columns may have one name."""
    return "".join(",".join(_quoted(_cell(value)) for value in row) + "\r\n" for row in [columns, *rows])


def _quoted(text: str) -> str:
    """Unlike the csv module, this quotes semicolons and tabs too, at which a spreadsheet may also begin a cell."""
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _keys(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple | Mapping):
        value = json.dumps(value, ensure_ascii=False)
    text = str(value).encode(errors="backslashreplace").decode()
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text
