"""A shot's first iteration, worked out near its fired checks alone. At low noise, it solves most shots.

In the first iteration every variable-to-check message is a prior, so the posteriors differ from those of the empty
syndrome only at the nodes of fired checks, whose messages are negated. That takes some hundred scalar operations where
a lane takes a whole sweep. A shot that it does not solve starts afresh in a lane, so no answer depends on it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from workloads.relay import arithmetic
from workloads.relay.engines.tanner_graph import CPU_BLOCK, graph_of, initial_minima, per_model
from workloads.relay.inputs.model import Model

MAX_FIRED = 12  # with more, the first iteration seldom solves a shot
SWEEP_SHARE = 32  # the fired checks have at most about one in this many of the edges, or a lane is as quick
NEVER_NEGATIVE = 2**62

Array = NDArray[Any]


class FirstIteration(NamedTuple):
    """The Tanner graph, both check by check and node by node, and the first iteration of the empty syndrome."""

    max_fired: int  # the most fired checks of a shot that is worth trying
    check_starts: Array  # uint32 (checks + 1,)
    check_nodes: Array  # uint32 (edges,)
    node_starts: Array  # uint32 (nodes + 1,)
    node_checks: Array  # uint32 (edges,)
    minima: Array  # int64 (checks, 3): min1, min2 and argmin of the priors
    posteriors: Array  # int64 (nodes,), not clipped, which changes no sign


@per_model
def first_iteration_of(model: Model, precision: str) -> FirstIteration:
    """Returns the tables, which are built once for each model and precision."""
    graph, saturation = graph_of(model, CPU_BLOCK), arithmetic.SATURATION[precision]
    by_node, by_check = graph.checks, graph.checks.tocsr()
    priors = arithmetic.priors(model, precision)[graph.mechanisms].astype(np.int64)
    min1, min2, argmin = initial_minima(by_node, priors, saturation.message)
    posteriors = priors + by_node.T @ min1
    has_edges = np.diff(by_check.indptr) > 0
    np.add.at(posteriors, argmin[has_edges], (min2 - min1)[has_edges])
    is_possible = priors != saturation.impossible
    # These sums are exact. Floats round, and saturation in 8 bits can change the sign of a sum with larger terms.
    is_exact = precision == "int16" or (precision == "int8" and posteriors[is_possible].max(initial=0) < 255)
    return FirstIteration(
        max_fired=min(MAX_FIRED, model.num_detectors // SWEEP_SHARE) if is_exact else 0,
        check_starts=by_check.indptr.astype(np.uint32),
        check_nodes=by_check.indices.astype(np.uint32),
        node_starts=by_node.indptr.astype(np.uint32),
        node_checks=by_node.indices.astype(np.uint32),
        minima=np.column_stack([min1, min2, argmin]),
        posteriors=np.where(is_possible, posteriors, NEVER_NEGATIVE),
    )


@njit(inline="always")
def solve_at_once(first: FirstIteration, posteriors: Array, parities: Array, fired: Array, decided: Array) -> int:
    """Lists the first iteration's correction in `decided`, and gives its size, or −1 if it does not explain `fired`.

    `posteriors` is a copy of those in `first`, and `parities` has a zero for each check. Both are left as they were.
    """
    size = 0
    for check in fired:
        min1, min2, argmin = first.minima[check, 0], first.minima[check, 1], first.minima[check, 2]
        for edge in range(first.check_starts[check], first.check_starts[check + 1]):
            node = first.check_nodes[edge]
            before = posteriors[node]
            after = before - 2 * (min2 if node == argmin else min1)
            posteriors[node] = after
            if before ^ after < 0:  # a posterior only falls, so it changes sign once at most
                decided[size] = node
                size += 1
    for check in fired:
        for edge in range(first.check_starts[check], first.check_starts[check + 1]):
            posteriors[first.check_nodes[edge]] = first.posteriors[first.check_nodes[edge]]
        parities[check] = 1

    unsatisfied = len(fired)
    for index in range(size):
        for edge in range(first.node_starts[decided[index]], first.node_starts[decided[index] + 1]):
            unsatisfied += 1 - 2 * parities[first.node_checks[edge]]
            parities[first.node_checks[edge]] ^= 1
    if unsatisfied:
        parities[:] = 0
        return -1
    return size
