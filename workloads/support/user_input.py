"""Reading what users write: text files, and the tables of a study."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from workloads.errors import BadInput, suggest

MAX_FILE_BYTES = 2**30


class Table(BaseModel):
    """A table of a study file: no unknown keys, and no guessing at types. A whole number may be written as 1e6."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _take_whole_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        return _as_annotated(value, cls.model_fields[info.field_name or ""].annotation)


T = TypeVar("T", bound=Table)


def parse_table(model: type[T], table: Mapping[str, Any], where: str) -> T:
    """Returns `table` as a `model`, or raises BadInput about the first fault. `where` is a heading, as "[problem]"."""
    try:
        return model.model_validate(dict(table))
    except ValidationError as invalid:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        fault = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    key = str(fault["loc"][0]) if fault["loc"] else ""
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if fault["type"] == "extra_forbidden":
        message = f"has no key {key!r}; {suggest(key, model.model_fields)}"
    elif fault["type"] == "missing":
        message = f"needs the key {key!r}"
    elif fault["type"] == "literal_error":
        known = [word.strip("'") for word in fault["ctx"]["expected"].replace(" or ", ", ").split(", ")]
        message = f"{key} = {fault['input']!r} is not known; {suggest(str(fault['input']), known)}"
    elif fault["type"] == "int_type":
        message = f"{key} = {fault['input']!r}: it should be a whole number"
    else:
        message = f"{key} = {fault['input']!r}: {reason}" if key else reason
    raise BadInput(f"{where} {message}".strip())


def whole(value: Any) -> Any:
    """Returns a whole number of any type, such as 1e6 or NumPy's, as an int, and anything else as it is."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    if isinstance(value, Integral) or float(value).is_integer():
        return int(value)  # type: ignore[call-overload]
    return value


def _as_annotated(value: Any, annotation: Any) -> Any:
    """Returns `value` with its whole numbers as ints wherever `annotation` takes an int and no float."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is int:
        return whole(value)
    if origin is Annotated:
        return _as_annotated(value, arguments[0])
    if origin is list and isinstance(value, list):
        return [_as_annotated(item, arguments[0]) for item in value]
    if origin is dict and isinstance(value, dict):
        return {key: _as_annotated(item, arguments[1]) for key, item in value.items()}
    if origin in (Union, UnionType) and float not in arguments:
        for alternative in arguments:
            value = _as_annotated(value, alternative)
    return value


@contextmanager
def reading(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> Iterator[None]:
    """Turns a missing, oversized, unreadable or undecodable file into BadInput."""
    try:
        if (size := path.stat().st_size) > limit_bytes:
            raise BadInput(f"{path} has {size:,} bytes, and the limit is {limit_bytes:,}")
        yield
    except FileNotFoundError:
        files = [file for file in path.parent.glob("*") if os.path.isfile(file)]
        alike = sorted(file.name for file in files if file.suffix.lower() == path.suffix.lower())
        alike = sorted(file.name for file in files if file.stem == path.name) or alike  # its ending was left off
        cure = suggest(path.name, alike[:200]) if alike else "check the path"
        raise BadInput(f"{path} does not exist; {cure}") from None
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from None
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror or error}") from None


def read_text(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> str:
    """Returns the file's text, with no byte-order mark and with "\\n" for every line end. Raises BadInput."""
    with reading(path, limit_bytes):
        return path.read_text(encoding="utf-8-sig")


def file_digest(path: Path) -> str:
    """Returns the SHA-256 of a file of any size. Raises BadInput where it cannot be read."""
    with reading(path, limit_bytes=2**62), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
