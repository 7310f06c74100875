"""Reading FCIDUMP files: the header as a Fortran namelist, and the integrals strictly."""

import contextlib
import io
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from workloads.errors import BadInput, require_extra
from workloads.sci.hamiltonian.integrals import Filling, Hamiltonian, pair_index
from workloads.support.user_input import read_text

MAX_BYTES = 2**32
_MAX_HEADER = 2**16
_HEADER = re.compile(r"^\s*[&$]FCI\b(.*?)(?:[&$]END\b|/|^\s*[&$]\s*$)", re.IGNORECASE | re.DOTALL | re.MULTILINE)
_AGREEMENT = 1e-7  # Hartree, within which two lines give the same value
# Hartree, between lines whose indices are permuted. Programs compute those apart, and a diffuse basis magnifies their
# rounding. H depends only on the mean of (pq|rs) and (rs|pq), so there a wide margin misreads nothing.
_ROUNDING, _PAIR_ROUNDING = 1e-5, 1e-3
_ROW = np.dtype([("value", float), ("orbitals", np.int32, 4)])
_SPIN_KEYS = ("ms", "spin", "mult")  # passing over one of these would solve the singlet
_UNSUPPORTED = {
    ("st",): "a transcorrelated, non-Hermitian Hamiltonian",
    ("uhf", "iuhf"): "unrestricted orbitals, with separate α and β integrals",
    ("symlz",): "Lz symmetry, whose orbitals are complex",
    ("trel", "complex"): "relativistic or complex integrals",
}


def read_fcidump(path: str | os.PathLike[str]) -> Hamiltonian:
    """Reads an FCIDUMP file of real, restricted integrals.

    Args:
        path: The file, of at most 4 GiB and 128 orbitals.

    Returns:
        Its Hamiltonian. MS2 fixes only the spin projection, so `solve` finds the lowest state unless given `spin`.

    Raises:
        BadInput: The file is missing, malformed or truncated, or its integrals are unrestricted, complex or
            transcorrelated. The message names the cause, and the line where there is one.
    """
    require_extra("sci", "f90nml")
    text = read_text(Path(path), MAX_BYTES)
    try:
        return _parse(text)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def _parse(text: str) -> Hamiltonian:
    header = _HEADER.search(re.sub(r"!.*", lambda comment: " " * len(comment[0]), text[:_MAX_HEADER]))
    if not header:
        raise BadInput("there is no header from &FCI to &END or /; the file is truncated, or is not an FCIDUMP")
    keys = _namelist(header[1])
    for names, what in _UNSUPPORTED.items():
        for name in names:
            if np.any(keys.get(name, False)):
                raise BadInput(f"{name.upper()} in the header means {what}; write real, restricted integrals")
    for name in _SPIN_KEYS:
        if name in keys and "ms2" not in keys:
            raise BadInput(f"the header has {name.upper()} and no MS2; write MS2, the α less the β electrons")
    orbitals, electrons = _whole(keys, "norb"), _whole(keys, "nelec")
    filling = Filling.of(orbitals, electrons, _whole({"ms2": 0, **keys}, "ms2"), "check NORB, NELEC and MS2")
    irreps = np.array(keys.get("orbsym", []), dtype=object, ndmin=1).tolist()
    named = len(irreps) == orbitals and all(label in range(1, 9) for label in irreps) and len(set(irreps)) > 1
    body = _Body(text[header.end() :], text.count("\n", 0, header.end()) + 1)
    return Hamiltonian(filling, *body.integrals(orbitals), tuple(map(int, irreps)) if named else ())


def _namelist(content: str) -> Mapping[str, Any]:
    import f90nml

    if re.search(r"\d{5}\s*[*):]", content):
        raise BadInput("the header has a repeat count or an index above 9999; check ORBSYM")
    try:
        # f90nml prints its scanner's state.
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            return dict(f90nml.reads(f"&fci {content}\n/")["fci"])
    except Exception as error:  # f90nml raises whatever its parser meets, down to AssertionError
        raise BadInput("the header is not a Fortran namelist; write it as &FCI NORB=…, NELEC=…, MS2=… &END") from error


def _whole(keys: Mapping[str, Any], name: str) -> int:
    if name not in keys:
        raise BadInput(f"the header has no {name.upper()}; add it")
    if type(keys[name]) is not int:
        raise BadInput(f"{name.upper()} = {keys[name]!r} in the header is not a whole number; correct it")
    return keys[name]


class _Body:
    """The lines after the header, each a value and four orbitals."""

    def __init__(self, text: str, first_line: int) -> None:
        self._text, self._first_line = text, first_line

    def integrals(self, orbitals: int) -> tuple[float, np.ndarray, np.ndarray]:
        """The core energy, and the one- and two-electron integrals."""
        rows = self._rows()
        values, indices = rows["value"], rows["orbitals"]
        self._refuse(~np.isfinite(values), "the value is not finite; write the file again")
        self._refuse(indices.max(axis=1) > orbitals, f"an index is above NORB = {orbitals}; check the header")
        # Which of its four indices are above zero says what a line holds.
        pattern = (indices > 0) @ np.array([8, 4, 2, 1])
        two, one, orbital_energy, core = (pattern == code for code in (0b1111, 0b1100, 0b1000, 0))
        known = (two | one | orbital_energy | core) & (indices >= 0).all(axis=1)
        self._refuse(~known, "these indices name no integral; orbitals count from 1")
        if core.sum() > 1 and np.ptp(values[core]) > _AGREEMENT:
            self._refuse(core, "several core energies mark unrestricted spin blocks; write restricted integrals")

        pair = pair_index(orbitals)
        p, q, r, s = (indices - 1).T
        two_body = self._symmetric(pair[-1, -1] + 1, pair[p, q], pair[r, s], values, two, _PAIR_ROUNDING)
        one_body = self._symmetric(orbitals, p, q, values, one, _ROUNDING)
        # Programs end with the one-electron integrals and the core energy. Lattice models leave the latter out, and
        # are known by having no exchange integrals and a hopping at every site.
        molecular = (two & (p != q) & (p == r) & (q == s)).any() or orbitals == 1
        if not one.any() or not (core.any() or (not molecular and one_body.any(axis=1).all())):
            missing = "the core energy" if one.any() else "the one-electron integrals"
            raise BadInput(
                f"it ends without {missing}, so it looks truncated; copy it again or, if it is whole, "
                f"add a line such as '0.0 {'0 0' if one.any() else '1 1'} 0 0'"
            )
        return float(values[core][-1]) if core.any() else 0.0, one_body, two_body

    def _rows(self) -> np.ndarray:
        if not self._text or self._text.isspace():
            raise BadInput("there are no integrals after the header, so it looks truncated; copy it again")
        with contextlib.suppress(ValueError):
            return _load(self._text)
        # NumPy does not name the faulty line as the file numbers it, so that is searched for.
        lines = self._lines()
        while chunk := list(islice(lines, 4096)):
            if not _loads("\n".join(line for _, line in chunk)):
                number, line = next(entry for entry in chunk if not _loads(entry[1]))
                if line.startswith("("):
                    raise BadInput(f"line {number} holds a complex integral; only real orbitals are supported")
                cure = "the file looks truncated" if self._text.rstrip().endswith(line) else "correct it"
                raise BadInput(f"line {number} ({line[:60]!r}) is not a value and four indices; {cure}")
        raise BadInput("the integrals cannot be read; each line must be a value and four indices")

    def _symmetric(
        self, size: int, p: np.ndarray, q: np.ndarray, values: np.ndarray, lines: np.ndarray, asymmetry: float
    ) -> np.ndarray:
        """The symmetric matrix with the `values` of the chosen `lines` at (p, q).

        Equivalent lines are not added. They must agree to rounding, and (p, q) with (q, p) to within `asymmetry`.
        """
        p, q, values = p[lines], q[lines], values[lines]
        high, low = np.maximum(p, q), np.minimum(p, q)
        matrix = np.zeros((size, size))
        matrix[high, low] = values
        if (abs(matrix[high, low] - values) <= _AGREEMENT).all():
            return matrix + np.tril(matrix, -1).T
        last_given = matrix[high, low]
        matrix[high, low] = 0
        matrix[p, q] = values
        clash = np.zeros_like(lines)
        clash[lines] = (abs(matrix[p, q] - values) > _ROUNDING) | (abs(last_given - values) > asymmetry)
        self._refuse(clash, "a later line gives an equivalent integral another value; write real, restricted integrals")
        given = np.zeros((size, size), np.uint8)
        given[p, q] = 1
        return (matrix + matrix.T) / np.maximum(given + given.T, 1)

    def _lines(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(io.StringIO(self._text), self._first_line):
            if content := re.split("[#!]", line)[0].strip():
                yield number, content

    def _refuse(self, faulty: np.ndarray, reason: str) -> None:
        """Raises BadInput for the first line that is `faulty`, if there is one."""
        if faulty.any():
            number, line = next(islice(self._lines(), int(faulty.argmax()), None))
            raise BadInput(f"line {number} ({' '.join(line.split())[:60]!r}): {reason}")


def _load(text: str) -> np.ndarray:
    plain = text.replace("!", "#").replace("D", "e").replace("d", "e")
    with warnings.catch_warnings(action="ignore"):  # about an empty body, which is refused later
        return np.loadtxt(io.BytesIO(plain.encode()), dtype=_ROW, ndmin=1, encoding="utf-8")


def _loads(text: str) -> bool:
    try:
        _load(text)
    except ValueError:
        return False
    return True
