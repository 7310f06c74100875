"""cotengra, on our networks and our paths."""

import math
from collections.abc import Callable
from typing import Any

import cotengra
import numpy as np

from workloads.tensor_network.network import Network
from workloads.tensor_network.paths.search import find_tree
from workloads.tensor_network.paths.tree import factor
from workloads.tensor_network.problem import PATH_SECONDS


def searched_tree(network: Network, seconds: float = PATH_SECONDS) -> cotengra.ContractionTree:
    """Our path, as a cotengra tree."""
    letters = {index: cotengra.get_symbol(number) for number, index in enumerate(network.size_dict)}
    return cotengra.ContractionTree.from_path(
        [[letters[index] for index in term] for term in network.inputs],
        [letters[index] for index in network.output],
        {letters[index]: size for index, size in network.size_dict.items()},
        ssa_path=find_tree(factor(network).graph, seconds).pairs,
    )


def contraction(tree: cotengra.ContractionTree, network: Network, dtype: np.dtype, device: str = "") -> Callable:
    """On NumPy, or on torch where a `device` is given. The arrays are in place before it is called."""
    import torch

    arrays: list[Any] = [array.astype(dtype) for array in network.arrays]
    if not device:
        return lambda: np.asarray(tree.contract(arrays))
    tensors = [torch.from_numpy(array).to(device) for array in arrays]
    return lambda: tree.contract(tensors).cpu().numpy()


def best_slicing(tree: cotengra.ContractionTree, elements: int, seeds: int) -> cotengra.ContractionTree:
    """The cheapest of cotengra's ways to slice until the tensors alive at once have at most `elements`.

    It is charged nothing for its copies and its allocator, and is given the order of steps that keeps least alive.
    """
    methods = [
        lambda start, size, seed: start.slice_and_reconfigure(size),
        lambda start, size, seed: start.slice_and_reconfigure(size, reslice=True),
        lambda start, size, seed: start.simulated_anneal(
            tstart=0.5, tsteps=20, numiter=20, target_size=size, seed=seed
        ).slice_and_reconfigure(size),
    ]
    fitting = []
    for method, seed in [(method, seed) for method in methods for seed in range(seeds)]:
        sliced, size = tree, 2 ** int(math.log2(elements))
        while _least_peak(sliced) > elements:
            sliced, size = method(sliced, size, seed), size // 2
        fitting.append(sliced)
    return min(fitting, key=lambda sliced: sliced.contraction_cost())


def _least_peak(tree: cotengra.ContractionTree) -> int:
    peaks = {leaf: tree.get_size(leaf) for leaf in tree.gen_leaves()}
    for parent, *pair in tree.traverse():
        alive = tree.get_size(parent) + sum(map(tree.get_size, pair))
        orders = (max(peaks[first], tree.get_size(first) + peaks[second]) for first, second in (pair, pair[::-1]))
        peaks[parent] = max(alive, min(orders))
    return peaks[tree.root]
