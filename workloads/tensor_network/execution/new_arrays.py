"""Turns a call's arrays into leaves in the arena, as `make_leaf` would for all but the most extreme entries."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from runners.rank import Rank
from workloads.support.jit import cached_njit
from workloads.tensor_network.engines.choice import make_engine
from workloads.tensor_network.engines.interface import FIELD_OF_HALF, INFINITE_FIELD, Engine
from workloads.tensor_network.network import Term, einsum
from workloads.tensor_network.paths.factored import Factored
from workloads.tensor_network.scaling import SAFE_SPREAD_BITS
from workloads.tensor_network.settings import Settings
from workloads.tensor_network.torch_tensors import widened_copy

_HIGHEST_FIELD = 2 * FIELD_OF_HALF  # above it, an array's scale would not be a normal number


class ArrayLoader:
    """Loads arrays of the shape of `network` into an engine, whose leaves start at `offset`."""

    def __init__(self, engine: Engine, offset: int, network: Factored) -> None:
        graph = network.graph
        self._load = engine.compile_load(offset, [graph.size(term) for term in graph.inputs])
        pairs = enumerate(zip(network.terms, network.kept, strict=True))
        self._reductions = [(position, term, kept) for position, (term, kept) in pairs if term != kept]

    def load(self, arrays: Sequence[Any], lows: np.ndarray) -> int | None:
        """Loads NumPy arrays, or torch tensors on the engine's GPU, and sets each leaf's lowest exponent in `lows`.

        Returns:
            The sum of the leaves' exponents. None if some entry is not finite, is at an end of a double's range, or is
            too small beside the others for one exponent.
        """
        if self._reductions or len(arrays) == 1:
            arrays = list(arrays)
            for position, term, kept in self._reductions:
                if (reduced := _reduced(arrays[position], term, kept)) is None:
                    return None
                arrays[position] = reduced
            if len(arrays) == 1:  # a lone tensor is multiplied by 1
                arrays.append(np.ones(1) if isinstance(arrays[0], np.ndarray) else arrays[0].new_ones(1))
        is_ordinary, exponent = _read_fields(self._load(arrays), lows)
        return exponent if is_ordinary else None


def warm_up_loading(rank: Rank) -> None:
    """Has the loading kernels compiled or read from their cache now, so that no measurement pays for it."""
    for precision in ("single", "double"):
        load = make_engine(rank, 1, 1, False, Settings(precision=precision)).compile_load(0, [1])
        _read_fields(load([np.ones(1)]), np.zeros(1))


def _reduced(array: Any, term: Term, kept: Term) -> Any:
    """Takes an array's diagonals and sums in double precision, or returns None if it is not finite throughout."""
    if isinstance(array, np.ndarray):
        if not np.isfinite(array).all():
            return None
        with np.errstate(over="ignore", invalid="ignore"):  # a sum that overflows is found when it is loaded
            return einsum(kept, (term, array.astype(complex if array.dtype.kind == "c" else float, copy=False)))
    import torch

    if not torch.isfinite(array).all():
        return None
    numbers: dict[Hashable, int] = {index: number for number, index in enumerate(dict.fromkeys(term))}
    return torch.einsum(widened_copy(array), [numbers[index] for index in term], [numbers[index] for index in kept])


@cached_njit(nogil=True)
def _read_fields(fields: np.ndarray, lows: np.ndarray) -> tuple[bool, int]:
    exponent = 0
    for leaf in range(len(fields)):
        largest, smallest = fields[leaf, 0], fields[leaf, 1]
        if largest == 0 and smallest == INFINITE_FIELD:  # all zeros
            lows[leaf] = 0
            continue
        if largest > _HIGHEST_FIELD or smallest == 0 or largest - smallest >= SAFE_SPREAD_BITS:
            return False, 0
        exponent += largest - FIELD_OF_HALF
        lows[leaf] = smallest - largest - 1
    return True, exponent
