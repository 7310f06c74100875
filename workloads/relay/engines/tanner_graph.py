"""A model's tables as the fast engines read them, with the mechanisms put in the order of a sweep."""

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

# Mechanisms are sorted by degree within blocks of this many: long runs of one degree, and few checks in play at once.
BLOCK = 128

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


def words(bits: int) -> int:
    return -(-bits // 64)


@dataclass(frozen=True)
class Graph:
    """A node is a mechanism at its place in the sweep."""

    mechanisms: NDArray[np.int64]  # of each node
    checks: csc_array  # detectors × nodes, each node's checks ascending
    keys: NDArray[np.int64]  # of each node, for its memory strengths
    weights: NDArray[np.int64]  # of each node
    observables: NDArray[np.int64]  # nodes × words of bits
    # The mechanisms above probability 0.5 and what they flip, packed. The kernels decode relative to these.
    likely_mechanisms: NDArray[np.uint8]
    likely_detectors: NDArray[np.uint8]
    likely_observables: NDArray[np.uint8]


@per_model
def graph_of(model: Model) -> Graph:
    order = _sweep_order(model.checks.sorted_indices())
    flips = model.observables[:, order].tocoo()
    observables = np.zeros((model.num_mechanisms, words(model.num_observables)), np.int64)
    np.bitwise_or.at(observables, (flips.col, flips.row // 64), 1 << (flips.row % 64).astype(np.int64))
    likely = arithmetic.likely(model).astype(np.int64)
    return Graph(
        order,
        model.checks[:, order].sorted_indices(),
        arithmetic.mechanism_keys(model.num_mechanisms)[order],
        arithmetic.weights(model)[order],
        observables,
        *(
            np.packbits(counts % 2 == 1, bitorder="little")
            for counts in (likely, model.checks @ likely, model.observables @ likely)
        ),
    )


def _sweep_order(checks: csc_array) -> NDArray[np.int64]:
    degrees = np.diff(checks.indptr)
    first = np.append(checks.indices, 0)[checks.indptr[:-1]]
    nearby = np.argsort(first, kind="stable")
    return nearby[np.lexsort((degrees[nearby], np.arange(len(nearby)) // BLOCK))]


def openings(checks: csc_array, priors: NDArray[Any], cap: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.int64]]:
    """What each check has heard when a pass begins: the least prior, the second least, and the node of the least."""
    rows = checks.tocsr()
    degrees, starts = np.diff(rows.indptr), rows.indptr[:-1]
    ascending = rows.indices[np.lexsort((priors[rows.indices], np.repeat(np.arange(len(degrees)), degrees)))]
    nodes, sizes = np.pad(ascending, (0, 2)), np.pad(np.minimum(priors[ascending], cap), (0, 2))
    least, second = (np.where(degrees > place, sizes[starts + place], cap).astype(priors.dtype) for place in (0, 1))
    return least, second, nodes[starts].astype(np.int64)
