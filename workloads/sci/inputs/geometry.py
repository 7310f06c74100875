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
_EXPONENT = re.compile(r"[dD]|\*\^")  # Fortran's, and Mathematica's as in QM9
_SYMBOL = re.compile(r"([a-z]{1,2})\d*|(\d{1,3})", re.IGNORECASE | re.ASCII)


def names_file(atom: str) -> bool:
    """Whether this text is the path of an .xyz file, and not a geometry typed in."""
    return atom.strip().lower().endswith(".xyz")


def read_geometry(atom: str | os.PathLike[str], folder: Path) -> tuple[Atom, ...]:
    """The atoms of a geometry that is typed in, or of the .xyz file of that name in `folder`. Raises BadInput."""
    if isinstance(atom, str) and not names_file(atom):
        entries = [entry for line in atom.splitlines() for entry in line.split("#")[0].split(";") if entry.strip()]
        return _atoms("atom", [(f"entry {number}", entry) for number, entry in enumerate(entries, 1)], counted=False)
    path = folder / Path(atom.strip() if isinstance(atom, str) else atom).expanduser()
    lines = [(number, line) for number, line in enumerate(read_text(path, 2**24).split("\n"), 1) if line.strip()]
    counted = bool(lines and re.fullmatch(r"\s*\d{1,9}\s*", lines[0][1]))
    if counted:
        lines = _atom_lines(path, lines)
    return _atoms(str(path), [(f"line {number}", line) for number, line in lines], counted=counted)


def _atom_lines(path: Path, lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """Of the numbered lines of a file that starts with a count and a comment line, those that hold the atoms.

    Programs write other things after them, such as QM9's frequencies and SMILES. These are passed over, unless one
    is itself an atom: then the count is wrong, or there is another frame.
    """
    count, comment_number = int(lines[0][1]), lines[0][0] + 1
    body = [(number, line) for number, line in lines if number > comment_number]
    atoms, trailer = body[:count], body[count:]
    if len(atoms) < count:
        raise BadInput(
            f"{path} announces {count} atoms, and has {len(atoms)} lines after its comment line; "
            "it is truncated, or lacks the comment line"
        )
    # After atoms that have symbols, a row of numbers is something else, such as a bond list or a cell.
    has_atomic_numbers = any(line.lstrip()[0].isdigit() for _, line in atoms)
    for number, line in (*lines[1 : len(lines) - len(body)], *trailer):
        if _BOHR.search(line):
            raise BadInput(f"{path}: line {number} speaks of Bohr; give coordinates in Ångström, and drop that word")
        atom = _atom(line, more_columns=True) if number > comment_number else None
        if atom and (has_atomic_numbers or not atom[0].isdigit()):
            raise BadInput(
                f"{path} announces {count} atoms, and line {number} holds another; "
                "the count is wrong, or the file holds more than one geometry"
            )
    return atoms


def _atoms(where: str, entries: list[tuple[str, str]], *, counted: bool) -> tuple[Atom, ...]:
    """A `counted` .xyz file may have columns after the coordinates, such as charges or forces."""
    if not 1 <= len(entries) <= MAX_ATOMS:
        raise BadInput(f"{where} has {len(entries)} atoms; give from 1 to {MAX_ATOMS}")
    atoms = []
    for place, text in entries:
        if (atom := _atom(text, more_columns=counted)) is None:
            raise BadInput(
                f"{where}: {place} ({text.strip()[:60]!r}) is not an element and three coordinates, "
                "such as 'H 0 0 0.74'"
            )
        atoms.append(atom)
    # Before x, GAMESS puts the nuclear charge, and Gaussian a flag of 0 or -1.
    xs = {position[0] for _, position in atoms}
    may_be_labels = all(x >= 1 and x.is_integer() for x in xs) or xs in ({-1}, {-1, 0})
    if may_be_labels and all(len(text.split()) > 4 for _, text in entries):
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
    return tuple(atoms)


def _atom(text: str, *, more_columns: bool) -> Atom | None:
    """The atom that `text` describes, or None if it describes none."""
    # Commas may separate all four fields, but among fields that blanks separate they would be decimal commas.
    words = text.replace(",", " ").split()
    words = text.split() if len(words) > 4 else words
    coordinates = words[1:4] if more_columns else words[1:]
    try:
        position = tuple(float(_EXPONENT.sub("e", word)) + 0.0 for word in coordinates)  # adding zero turns -0 into 0
    except ValueError:
        return None
    symbol = _SYMBOL.fullmatch(words[0]) if words else None
    if not symbol or len(position) != 3 or not all(abs(value) < 1e6 for value in position):
        return None
    return (symbol[1] or symbol[2]).capitalize(), position
