"""Moving an engine's arrays between ranks. A team of one needs no collectives, and so no torch."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from runners.rank import Rank
from workloads.sci.hamiltonian.determinants import Array


def slice_lengths(rank: Rank, total: int) -> list[int]:
    """The lengths of the ranks' consecutive slices of `total` rows."""
    return [end - start for start, end in pairwise(total * index // rank.size for index in range(rank.size + 1))]


def own_slice(rank: Rank, total: int) -> slice:
    return slice(total * rank.index // rank.size, total * (rank.index + 1) // rank.size)


def all_reduce(rank: Rank, array: Array) -> Array:
    """Over the ranks. It may overwrite `array`."""
    return array if rank.size == 1 else _like(array, rank.collectives.all_reduce(_tensor(array)))


def all_gather(rank: Rank, array: Array, counts: Sequence[int]) -> Array:
    """Every rank's rows, in rank order."""
    return array if rank.size == 1 else _like(array, rank.collectives.all_gather(_tensor(array), counts))


def all_to_all(rank: Rank, arrays: Sequence[Array], send_counts: Sequence[int]) -> list[Array]:
    """Sends consecutive rows of each array to each rank, and gives those that were sent here."""
    receive_counts = [counts[rank.index] for counts in rank.gather(list(send_counts))]
    return [_like(array, rank.collectives.all_to_all(_tensor(array), send_counts, receive_counts)) for array in arrays]


def _tensor(array: Array) -> Any:
    import torch

    return torch.as_tensor(array)


def _like(array: Array, tensor: Any) -> Array:
    return tensor.numpy() if isinstance(array, np.ndarray) else tensor
