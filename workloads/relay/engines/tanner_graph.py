"""The Tanner graph as the fast engines read it: a check node for each detector, a variable node for each mechanism.

In the engines, a `check` is a check node and a `node` is a variable node. Nodes are numbered in the order of a sweep,
which is not the order of the model's mechanisms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from workloads.relay import arithmetic
from workloads.relay.inputs.model import Model
from workloads.support.sizes import ceil_div

# Mechanisms are sorted by degree within blocks: long runs of one degree, and few checks in play at once.
# A GPU needs a run to fill a tile. A CPU mispredicts a branch and loses its prefetched streams at the end of each.
GPU_BLOCK, CPU_BLOCK = 128, 2048

T = TypeVar("T")


def per_model(build: Callable[..., T]) -> Callable[..., T]:
    """Keeps `build(model, *arguments)` for as long as the model lives."""
    kept: WeakKeyDictionary[Model, dict[tuple[Any, ...], T]] = WeakKeyDictionary()

    @wraps(build)
    def cached(model: Model, *arguments: Any) -> T:
        results = kept.setdefault(model, {})
        if arguments not in results:
            results[arguments] = build(model, *arguments)
        return results[arguments]

    return cached


@dataclass(frozen=True)
class TannerGraph:
    """A model's tables, with a row or column for each variable node."""

    mechanisms: NDArray[np.int64]  # of each node
    checks: csc_array  # detectors × nodes, each node's checks ascending
    keys: NDArray[np.int64]  # of each node, for its memory strengths
    weights: NDArray[np.int64]  # of each node
    observables: NDArray[np.int64]  # nodes × words of bits


@dataclass(frozen=True)
class Likely:
    """The mechanisms above probability 0.5 and what they flip, packed. The kernels decode relative to these."""

    mechanisms: NDArray[np.uint8]
    detectors: NDArray[np.uint8]
    observables: NDArray[np.uint8]


@per_model
def graph_of(model: Model, block: int) -> TannerGraph:
    """Returns the model's graph, which is built once and shared by all its engines that sweep in such blocks."""
    order = _sweep_order(model.checks.sorted_indices(), block)
    flips = model.observables[:, order].tocoo()
    observables = np.zeros((model.num_mechanisms, ceil_div(model.num_observables, 64)), np.int64)
    np.bitwise_or.at(observables, (flips.col, flips.row // 64), 1 << (flips.row % 64).astype(np.int64))
    return TannerGraph(
        order,
        model.checks[:, order].sorted_indices(),
        arithmetic.mechanism_keys(model.num_mechanisms)[order],
        arithmetic.weights(model)[order],
        observables,
    )


@per_model
def likely_of(model: Model) -> Likely:
    """Returns what the model's likely mechanisms flip, which is worked out once."""
    likely = arithmetic.likely(model).astype(np.int64)
    counts = likely, model.checks @ likely, model.observables @ likely
    return Likely(*(np.packbits(each % 2 == 1, bitorder="little") for each in counts))


def _sweep_order(checks: csc_array, block: int) -> NDArray[np.int64]:
    """Returns the mechanisms in the order of their first checks, and then of their degrees within each block."""
    degrees = np.diff(checks.indptr)
    first = np.append(checks.indices, 0)[checks.indptr[:-1]]
    nearby = np.argsort(first, kind="stable")
    return nearby[np.lexsort((degrees[nearby], np.arange(len(nearby)) // block))]


def initial_minima(checks: csc_array, priors: NDArray[Any], cap: int) -> tuple[NDArray[Any], ...]:
    """Returns each check's min1, min2 and argmin at a pass's start, when every message to a check is a prior.

    A check with fewer than two edges has `cap` for the minima that it lacks.
    """
    rows = checks.tocsr()
    degrees, starts = np.diff(rows.indptr), rows.indptr[:-1]
    ascending = rows.indices[np.lexsort((priors[rows.indices], np.repeat(np.arange(len(degrees)), degrees)))]
    nodes, magnitudes = np.pad(ascending, (0, 2)), np.pad(np.minimum(priors[ascending], cap), (0, 2))
    min1, min2 = (np.where(degrees > rank, magnitudes[starts + rank], cap).astype(priors.dtype) for rank in (0, 1))
    return min1, min2, nodes[starts].astype(np.int64)
