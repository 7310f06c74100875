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
    """This rank's slice of `total` rows."""
    return slice(total * rank.index // rank.size, total * (rank.index + 1) // rank.size)


def all_reduce(rank: Rank, array: Array) -> Array:
    """The sum of all ranks' arrays. It may overwrite `array`."""
    return array if rank.size == 1 else like(array, rank.collectives.all_reduce(_tensor(array)))


def all_gather(rank: Rank, array: Array, counts: Sequence[int]) -> Array:
    """The rows of all ranks, in rank order. `counts` says how many each has."""
    return array if rank.size == 1 else like(array, rank.collectives.all_gather(_tensor(array), counts))


def all_to_all(rank: Rank, arrays: Sequence[Array], send_counts: Sequence[int]) -> list[Array]:
    """Sends the next send_counts[r] rows of each array to rank r, and returns the rows that were sent here."""
    receive_counts = [counts[rank.index] for counts in rank.gather(list(send_counts))]
    return [like(array, rank.collectives.all_to_all(_tensor(array), send_counts, receive_counts)) for array in arrays]


def like(array: Array, tensor: Any) -> Array:
    """A torch tensor as the same kind of array as `array`, without a copy."""
    return tensor.numpy() if isinstance(array, np.ndarray) else tensor


def _tensor(array: Array) -> Any:
    import torch

    return torch.as_tensor(array)
