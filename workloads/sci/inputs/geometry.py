"""Geometries, typed in or from an .xyz file. PySCF's own reader evaluates coordinates as Python, so it is not used."""

import math
import os
import re
from itertools import combinations
from pathlib import Path

from workloads.errors import BadInput
from workloads.support.user_input import read_text

Atom = tuple[str, tuple[float, ...]]  # the symbol or atomic number, and the position in Ångström

MAX_ATOMS = 1000
_CLOSEST = 0.1  # Ångström
_BOHR = re.compile(r"(?<!/)\bbohrs?\b", re.IGNORECASE)  # after a slash it is a force's unit
_SYMBOL = re.compile(r"([a-z]{1,2})\d*|(\d{1,3})", re.IGNORECASE | re.ASCII)


def names_file(atom: str) -> bool:
    """Whether this text is the path of an .xyz file, and not a geometry typed in."""
    return atom.strip().lower().endswith(".xyz")


def read_geometry(atom: str | os.PathLike[str], folder: Path) -> tuple[Atom, ...]:
    if isinstance(atom, str) and not names_file(atom):
        entries = [entry for line in atom.splitlines() for entry in line.split("#")[0].split(";") if entry.strip()]
        return _atoms("atom", [(f"entry {number}", entry) for number, entry in enumerate(entries, 1)], False)
    path = folder / Path(atom).expanduser()
    lines = list(enumerate(read_text(path, 2**24).split("\n"), 1))
    filled = [(number, line) for number, line in lines if line.strip()]
    stated = None
    if filled and re.fullmatch(r"\s*\d{1,9}\s*", filled[0][1]):  # the count, and then a comment
        stated, comment = int(filled[0][1]), filled[0][0] + 1
        if any(number == comment and _BOHR.search(line) for number, line in filled):
            raise BadInput(f"{path}: line {comment} speaks of Bohr; give coordinates in Ångström, and drop that word")
        filled = [(number, line) for number, line in filled if number > comment]
    if stated is not None and stated != len(filled):
        raise BadInput(
            f"{path} announces {stated} atoms, and has {len(filled)} lines after its comment line; "
            "it is truncated, lacks the comment line, or holds more than one geometry"
        )
    return _atoms(str(path), [(f"line {number}", line) for number, line in filled], stated is not None)


def _atoms(where: str, entries: list[tuple[str, str]], counted: bool) -> tuple[Atom, ...]:
    """A `counted` .xyz file may have columns after the coordinates, such as charges or forces."""
    if not 1 <= len(entries) <= MAX_ATOMS:
        raise BadInput(f"{where} has {len(entries)} atoms; give from 1 to {MAX_ATOMS}")
    atoms = tuple(_atom(f"{where}: {place}", text, counted) for place, text in entries)
    # GAMESS and Gaussian put a nuclear charge or a flag before x.
    xs = [position[0] for _, position in atoms]
    if all(len(text.split()) > 4 for _, text in entries) and any(xs) and all(x.is_integer() for x in xs):
        raise BadInput(
            f"{where}: the second column has only whole numbers, so it may be a charge or a flag and not x; "
            "keep only the element and three coordinates"
        )
    for (i, (first, here)), (j, (second, there)) in combinations(enumerate(atoms, 1), 2):
        if (distance := math.dist(here, there)) < _CLOSEST:
            raise BadInput(
                f"{where}: atoms {i} ({first}) and {j} ({second}) overlap, at {distance:.3g} Å apart; "
                "check the coordinates, which are in Ångström"
            )
    return atoms


def _atom(where: str, text: str, more_columns: bool) -> Atom:
    # Commas may separate all four fields, but among fields that blanks separate they would be decimal commas.
    words = text.replace(",", " ").split()
    words = text.split() if len(words) > 4 else words
    try:
        position = tuple(float(word.lower().replace("d", "e")) + 0.0 for word in words[1 : 4 if more_columns else None])
    except ValueError:
        position = ()
    symbol = _SYMBOL.fullmatch(words[0]) if words else None
    if not symbol or len(position) != 3 or not all(abs(value) < 1e6 for value in position):
        raise BadInput(f"{where} ({text.strip()[:60]!r}) is not an element and three coordinates, such as 'H 0 0 0.74'")
    return (symbol[1] or symbol[2]).capitalize(), position
