"""Bitstrings, in which `*` leaves a bit open."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from workloads.errors import BadInput

OPEN = 2  # stands for `*` among bits
_CHARACTERS = "01*"


def read_bits(bitstring: str | None, length: int, meaning: str, name: str = "bitstring") -> list[int]:
    """Reads one bitstring.

    Args:
        bitstring: Zeros, ones and stars, which spaces and underscores may group. None means all zeros.
        length: How many bits it must have.
        meaning: What the bits stand for, for the message about a wrong length.
        name: What a message calls it.

    Returns:
        0, 1 or OPEN for each bit, from left to right.

    Raises:
        BadInput: It has other characters, or another length.
    """
    bits = "0" * length if bitstring is None else "".join(bitstring.replace("_", " ").split())
    if stray := set(bits) - set(_CHARACTERS):
        raise BadInput(f"{name} holds {min(stray)!r}; write only 0 and 1, or * to leave a bit open")
    if len(bits) != length:
        raise BadInput(f"{name} has {len(bits)} bits, and needs {length}: {meaning}")
    return list(map(_CHARACTERS.index, bits))


def read_many(bitstrings: Any, length: int, meaning: str) -> np.ndarray:
    """Reads texts, or rows of zeros and ones, into a row of bytes each. All must leave the same bits open.

    Raises BadInput as `read_bits` does, naming the bitstring by its position.
    """
    if not isinstance(bitstrings, Iterable):
        raise BadInput(f'bitstrings should be a list such as ["0110", "1010"], not a {type(bitstrings).__name__}')
    given = bitstrings if isinstance(bitstrings, np.ndarray) and bitstrings.ndim == 2 else list(bitstrings)
    if all(isinstance(each, str) for each in given):
        rows = [read_bits(each, length, meaning, f"bitstring {position}") for position, each in enumerate(given)]
        bits = np.array(rows, np.uint8).reshape(len(rows), length)
    else:
        bits = _read_rows(given, length, meaning)
    others = np.flatnonzero(((bits == OPEN) != (bits[:1] == OPEN)).any(axis=1))
    if len(others):
        raise BadInput(f"bitstring {others[0]} has * in other places than bitstring 0; pass them in separate calls")
    return bits


def _read_rows(given: Any, length: int, meaning: str) -> np.ndarray:
    cure = 'write each as a text such as "0110", or as a row of zeros and ones'
    try:
        rows = np.asarray(given)
    except ValueError:
        raise BadInput(f"the bitstrings differ in length or kind, and each needs {length} bits: {meaning}") from None
    if rows.ndim != 2 or rows.dtype.kind not in "biuf":
        raise BadInput(f"the bitstrings make an array of {rows.dtype} with shape {rows.shape}; {cure}")
    if rows.shape[1] != length:
        raise BadInput(f"each bitstring has {rows.shape[1]} bits, and needs {length}: {meaning}")
    strays = np.argwhere((rows != 0) & (rows != 1))
    if len(strays):
        raise BadInput(f"bitstring {strays[0, 0]} holds {rows[tuple(strays[0])]}; {cure}")
    return rows.astype(np.uint8)


def as_bitstring(bits: Iterable[int]) -> str:
    """Returns the text that `read_bits` reads as `bits`."""
    return "".join(_CHARACTERS[bit] for bit in bits)
