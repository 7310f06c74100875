"""The data of each chart and table of a report, as a folder of CSV files."""

import errno
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from autotune.exports import csv_table
from autotune.records import StudyResults
from autotune.report.page import contents_of, replace_file

# The digest and name of each file that was written into the folder, so that no other is ever replaced.
RECORD = ".autotune-report.sha256"


def write_data(results: Sequence[StudyResults], folder: Path) -> list[Path]:
    """Writes what each CSV button of the report saves, under the same name, and returns the files.

    Raises:
        FileExistsError: One of the names is taken by a file that this did not write, or that was changed since. Nothing
            has been written.
        OSError: The folder cannot be written.
    """
    # Without the byte-order mark, Excel misreads every letter outside ASCII.
    files = {
        folder / f"{stem}.csv": csv_table(block.columns, block.rows).encode("utf-8-sig")
        for stem, block in contents_of(results).data.items()
    }
    record = folder / RECORD
    written = set(record.read_bytes().splitlines()) if record.exists() else set()
    for path in files:
        if os.path.lexists(path) and not (path.is_file() and _entry(path, path.read_bytes()) in written):
            raise FileExistsError(
                errno.EEXIST, "it is a file that autotune did not write, or that was changed since", path
            )
    # The record goes first and keeps its old lines, so that it holds whichever version of a file a kill leaves.
    written.update(_entry(path, content) for path, content in files.items())
    replace_file(record, b"".join(line + b"\n" for line in sorted(written)))
    for path, content in files.items():
        replace_file(path, content)
    return list(files)


def _entry(path: Path, content: bytes) -> bytes:
    return f"{hashlib.sha256(content).hexdigest()}  {path.name}".encode()
