"""The [problem] table, and the file that it names."""

import gzip
import io
import zlib
from pathlib import Path
from typing import Literal

from pydantic import Field

from workloads.errors import BadInput
from workloads.replay.csv_file import csv_rows
from workloads.replay.json_files import read_json
from workloads.replay.recording import Recording, collect
from workloads.support.user_input import Table, reading

MAX_BYTES = 2**29  # also once unpacked


class ProblemTable(Table):
    """The [problem] table of a replay. docs/replay.md explains its keys."""

    table: str
    metrics: list[str] | None = Field(None, min_length=1)
    decimal: Literal[".", ","] | None = None
    device: str | None = Field(None, min_length=1, max_length=200)


def read_recording(path: Path, metrics: list[str] | None = None, decimal: str | None = None) -> Recording:
    """Reads a CSV table, a Kernel Tuner cache or T4 results.

    Args:
        path: The file, gzipped if its name ends in .gz.
        metrics: The measured columns, with the objective first. Default: a CSV's last, or a JSON file's objective.
        decimal: A CSV's decimal mark. Default: the one that its numbers show.

    Raises:
        BadInput: The file cannot be read, or leaves a value in doubt. The message names the file and the place.
    """
    text = _text(path)
    try:
        return read_json(text, metrics) if text.lstrip().startswith("{") else collect(csv_rows(text, metrics, decimal))
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def _text(path: Path) -> str:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise BadInput(f"{path} is a workbook; save its sheet as CSV")
    with reading(path, MAX_BYTES), (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        try:
            content = file.read(MAX_BYTES + 1)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise BadInput(f"{path} is not a whole gzip file ({error}); copy it again, or drop the .gz") from None
        if len(content) > MAX_BYTES:
            raise BadInput(f"{path} unpacks to more than {MAX_BYTES:,} bytes, which is the limit")
        if content.startswith(b"\x1f\x8b"):
            raise BadInput(f"{path} is gzipped; end its name in .gz")
        if b"\0" in content:
            raise BadInput(f"{path} is not UTF-8 text; save it as UTF-8")
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
