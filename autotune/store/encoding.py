"""Records as JSON text, and back. NaN and infinity are written as Python's json writes them."""

import json
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, TypeVar

from autotune.records import CurvePoint, Finalist, StudyRecord, TrialRecord
from autotune.store.migration import upgraded_study, upgraded_trial

FORMAT = 2  # of the records and their tables; docs/database.md has the rule for raising it

R = TypeVar("R")


def encode(value: Any) -> str:
    """Returns a record, or any other value made of JSON values, as compact text."""
    return json.dumps(value, default=_plain, separators=(",", ":"))


def decode(kind: type[R], text: str) -> R:
    """Returns the record in `text`, brought up to the present format.

    A field that is a sequence comes back as a tuple, and any sequence deeper down as a list.
    """
    fields = json.loads(text)
    if kind is StudyRecord:
        fields = upgraded_study(fields)
    elif kind is TrialRecord:
        fields = upgraded_trial(fields)
    return _record(kind, fields)


def column_text(text: str) -> str:
    """Returns `text` with NUL and a file name's stray bytes escaped, since databases refuse them in a column."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def _record(kind: type[R], fields: dict[str, Any]) -> R:
    if "finalists" in fields:
        fields["finalists"] = [_record(Finalist, finalist) for finalist in fields["finalists"]]
    if "curve_points" in fields:
        fields["curve_points"] = [_record(CurvePoint, point) for point in fields["curve_points"]]
    return kind(**{name: tuple(value) if type(value) is list else value for name, value in fields.items()})


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return vars(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be stored; records hold JSON values only")
