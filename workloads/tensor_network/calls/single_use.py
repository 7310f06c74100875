"""Networks that we build ourselves and contract only a few times, so that their path search must pay for itself."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from workloads.tensor_network.calls.kept import KEPT
from workloads.tensor_network.calls.request import Options, Request
from workloads.tensor_network.network import Network
from workloads.tensor_network.paths.large_graphs import greedy_tree
from workloads.tensor_network.paths.search import find_trees
from workloads.tensor_network.paths.tree_file import GivenTree
from workloads.tensor_network.result_types import as_floats
from workloads.tensor_network.structure import Structure, structure_of

_COST_PER_SECOND = 1e9  # of `Tree.log2_cost`, roughly, on a core
_COST_PER_ANNEALED_TENSOR = 2e5  # as long as the first run of the annealer takes for each tensor
_HOPELESS_LOG2_COST = 1000  # keeps a cost within a float's range


@dataclass(frozen=True)
class _Estimate:
    cost: float
    tree: GivenTree | None  # where no search would repay its time


@functools.lru_cache(maxsize=256)
def _estimate(structure: Structure) -> _Estimate:
    greedy = greedy_tree(structure.graph)
    cost = 2 ** min(greedy.log2_cost, _HOPELESS_LOG2_COST)
    if cost <= _COST_PER_ANNEALED_TENSOR * len(structure.inputs):
        return _Estimate(cost, GivenTree(greedy.pairs, ()))
    return _Estimate(2 ** min(find_trees(structure.graph, 0.0)[0].log2_cost, _HOPELESS_LOG2_COST), None)


def estimated_seconds(network: Network) -> float:
    """Returns a rough time for contracting `network` on a core, from a first tree. It serves to compare networks."""
    return _estimate(structure_of(network)).cost / _COST_PER_SECOND


def value_of(network: Network, options: Options, repeats: int = 1) -> np.ndarray:
    """Returns the value of `network` as it is. The search takes no longer than `repeats` such contractions would."""
    structure = structure_of(network)
    estimate = _estimate(structure)
    seconds = min(options.path_seconds, repeats * estimate.cost / _COST_PER_SECOND)
    request = Request(structure, network.is_complex, estimate.tree, replace(options, path_seconds=seconds))
    value = KEPT.contract(request, network.arrays, network.exponent)
    return as_floats(value, np.dtype(complex if network.is_complex else float))
