"""A model laid out for the CPU's sweep."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from workloads.errors import BadInput
from workloads.relay import arithmetic
from workloads.relay.engines.cpu.min_sum import CHECK_VECTORS, Tables
from workloads.relay.engines.cpu.vectors import Layout
from workloads.relay.engines.tanner_graph import CPU_BLOCK, graph_of, initial_minima, per_model
from workloads.relay.inputs.model import Model

TAGS = 2**16


@per_model
def tables_of(model: Model, precision: str) -> Tables:
    """Returns the kernel's tables, which are built once for each model and precision."""
    graph = graph_of(model, CPU_BLOCK)
    priors = arithmetic.priors(model, precision)[graph.mechanisms]
    saturation = arithmetic.SATURATION[precision]
    min1, min2, argmin = initial_minima(graph.checks, priors, saturation.message)
    if precision == "int8":  # an impossible node's evidence is never negative, so its messages stay at the cap
        tags = np.where(priors == saturation.impossible, 0, -saturation.evidence).astype(np.int8)
        priors, min1, min2 = (np.minimum(each, 2 * saturation.message).astype(np.int8) for each in (priors, min1, min2))
    else:
        tags = _tags(graph.checks).astype(np.uint16)
    check_words = CHECK_VECTORS * Layout.of(precision).vector_bytes // 8
    degrees = np.diff(graph.checks.indptr)
    starts = np.flatnonzero(np.diff(degrees, prepend=-1))
    ends = np.append(starts, len(degrees))[1:]
    return Tables(
        runs=np.column_stack([degrees[starts], starts, ends, graph.checks.indptr[starts]]).astype(np.int64),
        nodes=_for_broadcast(priors, graph.keys.astype(np.uint16), tags),
        edges=graph.checks.indices.astype(np.uint32) * np.uint32(check_words),
        initial_minima=_for_broadcast(min1, min2, np.pad(tags, (0, 1))[argmin]),
        mechanisms=graph.mechanisms,
        weights=graph.weights,
        observables=graph.observables,
    )


def _for_broadcast(*columns: NDArray[Any]) -> NDArray[np.uint32]:
    """Returns the columns side by side, as the 32-bit entries that `Vectors.broadcast` reads."""
    return np.column_stack([column.repeat(4 // column.itemsize).view(np.uint32) for column in columns])


def _tags(checks: csc_array) -> NDArray[np.int64]:
    """Returns a 16-bit name for each node, shared with no other node of its checks.

    Clashes are rare, and are drawn again.
    """
    edges = checks.tocoo()
    tags = np.arange(checks.shape[1]) % TAGS
    random = np.random.default_rng(0)
    for _ in range(200):
        names = edges.row.astype(np.int64) * TAGS + tags[edges.col]
        order = np.argsort(names, kind="stable")
        clashes = order[1:][np.diff(names[order]) == 0]
        if not len(clashes):
            return tags
        tags[edges.col[clashes]] = random.integers(TAGS, size=len(clashes))
    raise BadInput(f"detector {edges.row[clashes[0]]} has too many error mechanisms for this engine; split it")
