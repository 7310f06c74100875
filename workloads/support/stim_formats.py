"""Stim's two text formats, read within limits that are checked before any loop is expanded."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import stim

from workloads.errors import BadInput
from workloads.support.user_input import read_text

# A word is an instruction or one of its targets. The two-gross circuit has 0.25 million, and its model 1.7 million.
MAX_CIRCUIT_WORDS = 2**22
MAX_DEM_WORDS = 2**25
MAX_NESTING = 32
MAX_DETECTORS = 2**22
MAX_OBSERVABLES = 2**16

_REMARKS = re.compile(r"(?<!rec)\[[^\]\n]*\]|#.*")  # tags and comments, which may hold anything
_BRACES = re.compile(r"(?<!\d)(\d{1,30})\s*\{|\}")

T = TypeVar("T", stim.Circuit, stim.DetectorErrorModel)


def read_stim(path: Path) -> stim.Circuit | stim.DetectorErrorModel:
    """Reads a detector error model from a file that ends in .dem, and a circuit from any other.

    Raises:
        BadInput: The file cannot be read, is empty, has a line that Stim refuses, or passes one of the limits.
    """
    return read_dem(path) if path.suffix.lower() == ".dem" else read_circuit(path)


def read_circuit(path: Path) -> stim.Circuit:
    """Reads a circuit as `read_stim` does, whatever the file's name."""
    return _read(path, stim.Circuit, MAX_CIRCUIT_WORDS)


def read_dem(path: Path) -> stim.DetectorErrorModel:
    """Reads a detector error model as `read_stim` does, whatever the file's name."""
    return _read(path, stim.DetectorErrorModel, MAX_DEM_WORDS)


def check_limits(source: stim.Circuit | stim.DetectorErrorModel, name: str) -> None:
    """Raises BadInput if an object that was not read from a file is too large to be written out."""
    check_length(str(source), MAX_CIRCUIT_WORDS if isinstance(source, stim.Circuit) else MAX_DEM_WORDS, name)
    check_width(source, name)


def check_length(text: str, limit: int, name: str) -> None:
    """Refuses a text that has more than `limit` words once its `repeat` blocks are written out."""
    text = _REMARKS.sub("", text)
    words, start, repeats = 0, 0, [1]
    for brace in _BRACES.finditer(text) if "{" in text else ():
        words += repeats[-1] * (1 + _count_words(text[start : brace.start()]))
        start = brace.end()
        if brace[1]:
            repeats.append(repeats[-1] * int(brace[1]))
        elif len(repeats) > 1:
            repeats.pop()
        if len(repeats) > MAX_NESTING + 1:
            raise BadInput(f"{name} nests its repeat blocks more than {MAX_NESTING} deep; flatten some of them")
    words += repeats[-1] * _count_words(text[start:])
    if words > limit:
        count = f"{words:,}" if words < 10**18 else "over 10^18"
        raise BadInput(
            f"{name} is too large for memory: written out, it has {count} instructions and targets, "
            f"and the limit is {limit:,}; use fewer rounds or repeats"
        )


def check_width(parsed: stim.Circuit | stim.DetectorErrorModel, name: str) -> None:
    """Refuses a detector or observable whose number alone would make every shot huge."""
    for noun, count, limit in (
        ("detectors", parsed.num_detectors, MAX_DETECTORS),
        ("observables", parsed.num_observables, MAX_OBSERVABLES),
    ):
        if count > limit:
            raise BadInput(f"{name} has {count:,} {noun}, and the limit is {limit:,}; number them from 0 without gaps")


def _count_words(text: str) -> int:
    step = 2**20  # a list of all the words at once would be several times the text
    return sum(len(text[start : start + step].split()) for start in range(0, len(text), step))


def _read(path: Path, kind: type[T], limit: int) -> T:
    text = read_text(path) + "\n"
    if "\0" in text:  # Stim would stop reading there
        raise BadInput(f"{path} holds a NUL byte, so it is not plain text; save it as UTF-8")
    check_length(text, limit, str(path))
    try:
        parsed = kind(text)
    except (ValueError, IndexError) as error:
        raise BadInput(f"{path}{_fault(text, kind, error)}") from None
    if len(parsed) == 0:
        raise BadInput(f"{path} holds no instructions; check that it was saved whole")
    check_width(parsed, str(path))
    return parsed


def _fault(text: str, kind: type, error: Exception) -> str:
    """Describes a parse error. Stim's messages name no line, so it finds the first that Stim refuses by itself."""
    other, noun, key, ending = (
        (stim.DetectorErrorModel, "detector error model", "dem", ".dem")
        if kind is stim.Circuit
        else (stim.Circuit, "circuit", "circuit", ".stim")
    )
    if _parses(other, text):
        return f" is a {noun}; give it as `{key}` in a relay study, and elsewhere under a name that ends in {ending}"
    reason = " ".join(str(error).split())[:300] if not isinstance(error, UnicodeError) else "it holds a stray character"
    for number, line in enumerate(text.split("\n"), 1):
        if not re.search("[{}]", _REMARKS.sub("", line)) and not _parses(kind, line + "\n"):
            cure = f"Correct line {number} ({line.strip()[:60]!r}), or start it with # if it is a remark."
            return f", line {number}: {reason.rstrip('.')}. {cure}"
    return f": {reason}"


def _parses(kind: Callable[[str], object], text: str) -> bool:
    try:
        kind(text)
    except (ValueError, IndexError):
        return False
    return True
