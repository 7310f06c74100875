"""Networks that we build ourselves and contract only a few times, so that their path search must pay for itself."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from workloads.tensor_network.calls.kept import KEPT
from workloads.tensor_network.calls.request import Options, Request
from workloads.tensor_network.network import Network
from workloads.tensor_network.paths.large_graphs import greedy_tree
from workloads.tensor_network.paths.search import find_trees
from workloads.tensor_network.paths.tree import Tree
from workloads.tensor_network.paths.tree_file import GivenTree
from workloads.tensor_network.result_types import as_floats
from workloads.tensor_network.structure import Structure, structure_of

_COST_PER_SECOND = 2e9  # of `Tree.log2_cost`, roughly, on a core
_SECONDS_PER_ANNEALED_TENSOR = 3e-4  # in the first run of the annealer
_SEARCH_SHARE = 0.5  # of the time of the contractions that a tree is for
_FIRST_SEARCH_SECONDS = 0.25
_HOPELESS_LOG2_COST = 1000  # keeps a cost within a float's range


@dataclass(frozen=True)
class RoughCost:
    """What a first tree says of a contraction. It serves to compare networks."""

    seconds: float  # roughly, on a core
    largest: int  # the elements of the largest result
    tree: GivenTree | None  # the tree itself, where no search would repay its time


def rough_cost(network: Network) -> RoughCost:
    """Returns what a first tree says of contracting a network as it is."""
    return _rough_cost(structure_of(network))


def value_of(network: Network, options: Options, repeats: int = 1) -> np.ndarray:
    """Returns the value of `network` as it is, on a tree that is to serve for `repeats` such contractions."""
    structure = structure_of(network)
    tree = _rough_cost(structure).tree
    seconds = 0.0 if tree else _search_seconds(structure, repeats, options.path_seconds)
    request = Request(structure, network.is_complex, tree, replace(options, path_seconds=seconds))
    value = KEPT.contract(request, network.arrays, network.exponent)
    return as_floats(value, np.dtype(complex if network.is_complex else float))


def forget_rough_costs() -> None:
    """Frees the structures and trees that `rough_cost` and `value_of` have kept."""
    _rough_cost.cache_clear()
    _search_seconds.cache_clear()


@functools.lru_cache(maxsize=256)
def _rough_cost(structure: Structure) -> RoughCost:
    greedy = greedy_tree(structure.graph)
    if _seconds(greedy) <= _SECONDS_PER_ANNEALED_TENSOR * len(structure.inputs):
        return RoughCost(_seconds(greedy), greedy.largest, GivenTree(greedy.pairs, ()))
    annealed = find_trees(structure.graph, 0.0)[0]
    return RoughCost(_seconds(annealed), annealed.largest, None)


@functools.lru_cache(maxsize=256)
def _search_seconds(structure: Structure, repeats: int, most_seconds: float) -> float:
    """Searches for twice as long each time while the best tree so far earns it, and returns for how long it has.

    The path cache holds the trees, so the plan's own search of that length finds them there.
    """
    searched, contraction_seconds = 0.0, _rough_cost(structure).seconds
    while True:
        longer = min(max(2 * searched, _FIRST_SEARCH_SECONDS), most_seconds)
        if longer == searched or longer > _SEARCH_SHARE * repeats * contraction_seconds:
            return searched
        searched, contraction_seconds = longer, _seconds(find_trees(structure.graph, longer)[0])


def _seconds(tree: Tree) -> float:
    return 2 ** min(tree.log2_cost, _HOPELESS_LOG2_COST) / _COST_PER_SECOND
