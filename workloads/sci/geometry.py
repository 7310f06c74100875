"""Geometries, typed in or from an .xyz file. PySCF's own reader evaluates coordinates as Python, so it is not used."""

import math
import os
import re
from itertools import combinations
from pathlib import Path

from workloads.errors import BadInput
from workloads.user_input import read_text

Atom = tuple[str, tuple[float, ...]]  # the symbol or atomic number, and the position in Ångström

MAX_ATOMS = 1000
_CLOSEST = 0.1  # Ångström
_SYMBOL = re.compile(r"([a-z]{1,2})\d*|(\d{1,3})", re.IGNORECASE | re.ASCII)


def read_geometry(atom: str | os.PathLike[str], folder: Path) -> tuple[Atom, ...]:
    if isinstance(atom, str) and not atom.strip().lower().endswith(".xyz"):
        entries = [entry for line in atom.splitlines() for entry in line.split("#")[0].split(";") if entry.strip()]
        return _atoms("atom", [(f"entry {number}", entry) for number, entry in enumerate(entries, 1)])
    path = folder / atom
    lines = list(enumerate(read_text(path, 2**24).split("\n"), 1))
    filled = [(number, line) for number, line in lines if line.strip()]
    stated = None
    if filled and re.fullmatch(r"\s*\d{1,9}\s*", filled[0][1]):  # the count, and then a comment
        stated, comment = int(filled[0][1]), filled[0][0] + 1
        filled = [(number, line) for number, line in filled if number > comment]
    if stated is not None and stated != len(filled):
        raise BadInput(
            f"{path} announces {stated} atoms, and has {len(filled)} lines after its comment line; "
            "it is truncated, lacks the comment line, or holds more than one geometry"
        )
    return _atoms(str(path), [(f"line {number}", line) for number, line in filled])


def _atoms(where: str, entries: list[tuple[str, str]]) -> tuple[Atom, ...]:
    if not 1 <= len(entries) <= MAX_ATOMS:
        raise BadInput(f"{where} has {len(entries)} atoms; give from 1 to {MAX_ATOMS}")
    atoms = tuple(_atom(f"{where}: {place}", text) for place, text in entries)
    for (i, (first, here)), (j, (second, there)) in combinations(enumerate(atoms, 1), 2):
        if (distance := math.dist(here, there)) < _CLOSEST:
            raise BadInput(
                f"{where}: atoms {i} ({first}) and {j} ({second}) overlap, at {distance:.3g} Å apart; "
                "check the coordinates, which are in Ångström"
            )
    return atoms


def _atom(where: str, text: str) -> Atom:
    # Commas may separate all four fields, but among fields that blanks separate they would be decimal commas.
    words = text.replace(",", " ").split()
    words = text.split() if len(words) > 4 else words
    try:
        position = tuple(float(word.lower().replace("d", "e")) + 0.0 for word in words[1:4])
    except ValueError:
        position = ()
    symbol = _SYMBOL.fullmatch(words[0]) if words else None
    if not symbol or len(position) != 3 or not all(abs(value) < 1e6 for value in position):
        raise BadInput(f"{where} ({text.strip()[:60]!r}) is not an element and three coordinates, such as 'H 0 0 0.74'")
    return (symbol[1] or symbol[2]).capitalize(), position
