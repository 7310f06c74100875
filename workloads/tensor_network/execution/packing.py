"""A call's arrays on their way to the workers: one flat array, in a message or in shared memory."""

import math
from collections.abc import Sequence

import numpy as np

from workloads.tensor_network.network import Shape

_LARGEST_MESSAGE_BYTES = 2**17  # beyond it, mapping shared memory costs less than the copies of a message


def travels_by_value(size_bytes: int, is_local: bool) -> bool:
    """Says whether packed arrays of this size are sent in a message. `is_local` workers could share our memory."""
    return size_bytes <= _LARGEST_MESSAGE_BYTES or not is_local


def pack(arrays: Sequence[np.ndarray], packed: np.ndarray) -> None:
    """Writes the entries of `arrays` into `packed`, one array after another."""
    np.concatenate(arrays, axis=None, out=packed)


def unpack(packed: np.ndarray, shapes: Sequence[Shape]) -> list[np.ndarray]:
    """Returns views of the arrays in `packed`."""
    arrays, start = [], 0
    for shape in shapes:
        end = start + math.prod(shape)
        arrays.append(packed[start:end].reshape(shape))
        start = end
    return arrays
