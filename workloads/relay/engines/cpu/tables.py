"""A model laid out for the CPU's sweep."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from workloads.errors import BadInput
from workloads.relay import arithmetic
from workloads.relay.engines.cpu.min_sum import Tables
from workloads.relay.engines.tanner_graph import graph_of, openings, per_model
from workloads.relay.inputs.model import Model

TAGS = 2**16


@per_model
def tables_of(model: Model, precision: str) -> Tables:
    graph = graph_of(model)
    priors = arithmetic.priors(model, precision)[graph.mechanisms]
    tags = _tags(graph.checks)
    least, second, node = openings(graph.checks, priors, arithmetic.LIMITS[precision].message)
    degrees = np.diff(graph.checks.indptr)
    starts = np.flatnonzero(np.diff(degrees, prepend=-1))
    ends = np.append(starts, len(degrees))[1:]
    return Tables(
        runs=np.column_stack([degrees[starts], starts, ends, graph.checks.indptr[starts]]).astype(np.int64),
        nodes=_spread(priors, graph.keys, tags),
        edges=graph.checks.indices.astype(np.uint32),
        openings=_spread(least, second, np.append(tags, 0)[node]),
        mechanisms=graph.mechanisms,
        weights=graph.weights,
        observables=graph.observables,
    )


def _spread(*columns: NDArray[Any]) -> NDArray[np.uint32]:
    return np.column_stack(
        [c.view(np.uint32) if c.dtype == np.float32 else c.astype(np.uint32) * np.uint32(0x10001) for c in columns]
    )


def _tags(checks: csc_array) -> NDArray[np.int64]:
    """A 16-bit name for each node, shared with no other node of its checks. Clashes are rare, and are drawn again."""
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
