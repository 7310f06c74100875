"""Determinants as bit strings.

A set of them is an int64 array of (determinants, words). Spin orbital x is bit x % 64 of word x // 64. The α orbitals
come first, then the β ones, and a determinant's creation operators stand in that order.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workloads.errors import BadInput
from workloads.sci.hamiltonian.integrals import Filling

Array = Any  # NumPy's on a CPU, torch's on a GPU

SAME_STATE = 0.5  # the least squared overlap of a state with itself in a larger or a smaller space
_LETTERS = "0ab2"
GOLDEN = 0x9E3779B97F4A7C15 - 2**64  # 2⁶⁴ over the golden ratio, as a signed word
_GOLDEN_INVERSE = (pow(GOLDEN, -1, 2**64) + 2**63) % 2**64 - 2**63


@dataclass(frozen=True)
class Wavefunction:
    """A normalised vector on the host, and its energy."""

    determinants: np.ndarray
    coefficients: np.ndarray
    energy: float

    def __len__(self) -> int:
        return len(self.coefficients)

    def heaviest(self, filling: Filling) -> np.ndarray:
        """The occupations of the determinant with the largest weight."""
        return unpack(self.determinants[[abs(self.coefficients).argmax()]], filling.qubits)[0]

    def overlap(self, other: "Wavefunction") -> float:
        """The inner product with a state in the same orbitals, over the determinants that both have."""
        order, bounds = equal_rows(np.concatenate([self.determinants, other.determinants]))
        coefficients = np.concatenate([self.coefficients, other.coefficients])[order]
        shared = bounds[:-1][np.diff(bounds) > 1]
        return float(coefficients[shared] @ coefficients[shared + 1])

    def embedded(self, determinants: np.ndarray, rows: np.ndarray) -> "Wavefunction":
        """The same vector in a larger space, in which its own determinants are at `rows`."""
        coefficients = np.zeros(len(determinants))
        coefficients[rows] = self.coefficients
        return Wavefunction(determinants, coefficients, self.energy)


def pack(occupations: np.ndarray) -> np.ndarray:
    """Bit strings from rows of zeros and ones."""
    padded = np.pad(occupations.astype(bool, "C"), ((0, 0), (0, -occupations.shape[1] % 64)))
    return np.packbits(padded, axis=1, bitorder="little").view("<i8")


def unpack(determinants: np.ndarray, qubits: int) -> np.ndarray:
    """Rows of zeros and ones from bit strings."""
    return np.unpackbits(np.ascontiguousarray(determinants).view(np.uint8), axis=1, count=qubits, bitorder="little")


def equal_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order that brings equal rows together, and the bounds of each set of them in that order."""
    order = np.lexsort(rows.T)
    is_bound = np.ones(len(rows) + 1, bool)
    is_bound[1:-1] = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    return order, np.flatnonzero(is_bound)


def format_determinant(occupation: np.ndarray) -> str:
    """One letter per orbital: 2, a, b or 0."""
    alpha, beta = occupation.astype(int).reshape(2, -1)
    return "".join(_LETTERS[code] for code in alpha + 2 * beta)


def parse_determinant(spelling: str, filling: Filling) -> np.ndarray:
    """The reverse of `format_determinant`, for a user's text. Raises BadInput if it does not fit `filling`."""
    codes = np.array([_LETTERS.find(letter) for letter in "".join(spelling.lower().split())], dtype=int)
    alpha, beta = codes & 1, codes >> 1
    if (codes < 0).any() or Filling(len(codes), alpha.sum(), beta.sum()) != filling:
        raise BadInput(
            f"start = {spelling!r} is not a determinant of this problem; write one of 2, a, b or 0 for each of the "
            f"{filling.orbitals} orbitals, with {filling.alpha} α and {filling.beta} β electrons"
        )
    return np.concatenate([alpha, beta]).astype(np.uint8)


def to_sort_keys(determinants: Array) -> Array:
    """Turns bit strings into sort keys in place, by an invertible Fibonacci hash that spreads the first word evenly.

    Bit strings crowd around the reference determinant, and differently in every batch. Keys do not, so the splitters
    from one sample hold for a whole round, and a sort on the first word leaves almost no ties.
    """
    _fold(determinants)
    determinants[:, 0] *= GOLDEN
    return determinants


def from_sort_keys(keys: Array) -> Array:
    """The reverse of `to_sort_keys`, also in place."""
    keys[:, 0] *= _GOLDEN_INVERSE
    _fold(keys)
    return keys


def _fold(rows: Array) -> None:
    """Mixes the later words into the first; doing it twice undoes it."""
    for word in range(1, rows.shape[1]):
        mixed = rows[:, word] >> 32
        mixed ^= rows[:, word]
        mixed *= GOLDEN + 2 * word
        mixed ^= mixed >> 29
        rows[:, 0] ^= mixed
