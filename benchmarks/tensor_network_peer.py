"""cotengra, on our networks and our paths."""

import importlib.util
import itertools
import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import cotengra
import numpy as np

from workloads.tensor_network.network import Network
from workloads.tensor_network.paths.search import find_trees
from workloads.tensor_network.paths.slicing import SlicedTrees
from workloads.tensor_network.paths.tree import WRITE_COST, Tree, factor
from workloads.tensor_network.problem import PATH_SECONDS

OUR_OBJECTIVE = f"combo-{WRITE_COST:g}"  # multiply-adds, and so many more for each element written
OBJECTIVES = ("flops", OUR_OBJECTIVE)


def searched_tree(network: Network, seconds: float = PATH_SECONDS) -> cotengra.ContractionTree:
    """Our cheapest path, as a cotengra tree."""
    return _converted(find_trees(factor(network).graph, seconds)[0], network)


def _converted(tree: Tree, network: Network) -> cotengra.ContractionTree:
    letters = {index: cotengra.get_symbol(number) for number, index in enumerate(network.size_dict)}
    return cotengra.ContractionTree.from_path(
        [[letters[index] for index in term] for term in network.inputs],
        [letters[index] for index in network.output],
        {letters[index]: size for index, size in network.size_dict.items()},
        ssa_path=tree.pairs,
    )


def contraction(tree: cotengra.ContractionTree, network: Network, dtype: np.dtype, device: str = "") -> Callable:
    """On NumPy, or on torch where a `device` is given. The arrays are in place before it is called."""
    import torch

    arrays: list[Any] = [array.astype(dtype) for array in network.arrays]
    if not device:
        return lambda: np.asarray(tree.contract(arrays))
    tensors = [torch.from_numpy(array).to(device) for array in arrays]
    return lambda: tree.contract(tensors).cpu().numpy()


def slicings(
    network: Network, elements: int, seconds: float, with_cheapest: bool
) -> Iterator[tuple[str, cotengra.ContractionTree]]:
    """cotengra's slicing with reconfiguration for each objective, until the tensors alive at once fit in `elements`.

    It starts from whichever of our unsliced trees we slice best, and on request from our cheapest too. It is charged
    nothing for its copies, and is given the order of steps that keeps least alive.
    """
    if not importlib.util.find_spec("cotengrust"):
        raise SystemExit("cotengra's reconfiguration is too slow without its Rust kernels: pip install cotengrust")
    sliced_trees, width = SlicedTrees(find_trees(factor(network).graph, seconds)), int(math.log2(elements))
    costs = [
        tree.log2_cost for tree in sliced_trees.sliced_starts(min(width, sliced_trees.whole.largest.bit_length()) - 1)
    ]
    best = costs.index(min(costs))
    random.seed(0)  # slice_and_reconfigure takes no seed, and draws from this generator
    for start, objective in itertools.product({best, 0} if with_cheapest else {best}, OBJECTIVES):
        tree, size = _converted(sliced_trees.starts[start], network).subtree_reconfigure(minimize=objective), 2**width
        while _least_peak(tree) > elements:
            tree, size = tree.slice_and_reconfigure(size, minimize=objective), size // 2
        yield objective, tree


def _least_peak(tree: cotengra.ContractionTree) -> int:
    peaks = {leaf: tree.get_size(leaf) for leaf in tree.gen_leaves()}
    for parent, *pair in tree.traverse():
        alive = tree.get_size(parent) + sum(map(tree.get_size, pair))
        orders = (max(peaks[first], tree.get_size(first) + peaks[second]) for first, second in (pair, pair[::-1]))
        peaks[parent] = max(alive, min(orders))
    return peaks[tree.root]
