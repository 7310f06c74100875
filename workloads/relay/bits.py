"""Rows of bits, a row per shot, packed as Stim packs them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array


def pack(bits: NDArray[Any]) -> NDArray[np.uint8]:
    """Packs rows of bits, so that bit `i` of a row becomes bit `i % 8` of its byte `i // 8`."""
    return np.packbits(bits, axis=1, bitorder="little")


def unpack(rows: NDArray[np.uint8], count: int) -> NDArray[np.bool_]:
    """Returns the first `count` bits of each packed row."""
    return np.unpackbits(rows, axis=1, count=count, bitorder="little").view(np.bool_)


def flipped(matrix: csc_array, corrections: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Returns the rows of `matrix` that each shot's correction flips, packed. Bytes that overflow keep their parity."""
    return pack((csr_array(corrections, dtype=np.uint8) @ matrix.T).toarray().astype(np.uint8) & 1)
