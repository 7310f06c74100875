"""cotengra, on our networks and our paths."""

import importlib.util
import itertools
import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import cotengra
import numpy as np

from workloads.tensor_network.network import Network
from workloads.tensor_network.paths.factored import factor
from workloads.tensor_network.paths.search import find_trees
from workloads.tensor_network.paths.slicing import SlicedTrees
from workloads.tensor_network.paths.tree import WRITE_COST, Tree
from workloads.tensor_network.problem import PATH_SECONDS

OUR_OBJECTIVE = f"combo-{WRITE_COST:g}"  # multiply-adds, and so many more for each element written
OBJECTIVES = ("flops", OUR_OBJECTIVE)


def searched_tree(network: Network, seconds: float = PATH_SECONDS) -> cotengra.ContractionTree:
    """Our cheapest path, as a cotengra tree."""
    return _converted(find_trees(factor(network).graph, seconds)[0], network)


def _converted(tree: Tree, network: Network) -> cotengra.ContractionTree:
    letters = {index: cotengra.get_symbol(number) for number, index in enumerate(network.size_dict)}
    converted = cotengra.ContractionTree.from_path(
        [[letters[index] for index in term] for term in network.inputs],
        [letters[index] for index in network.output],
        {letters[index]: size for index, size in network.size_dict.items()},
        ssa_path=tree.pairs,
    )
    for index, modes in factor(network).modes.items():
        if not set(modes).isdisjoint(tree.sliced):
            converted.remove_ind_(letters[index])
    return converted


class TorchSteps:
    """The `einsum` and `tensordot` that cotengra calls on one of torch's devices.

    They are torch's own wherever those work. A GPU's copies and elementwise kernels refuse more than 25 dimensions on
    CUDA and 16 on ROCm, so a step that fails is made again as a batched matrix product, whose operands are permuted in
    several copies.
    """

    def __init__(self, device: str, most_dimensions: int | None = None) -> None:
        import torch

        self._torch, self.device = torch, device
        self.most_dimensions = most_dimensions or (16 if torch.version.hip else 25)
        self.too_wide: set[tuple] = set()  # the steps that torch has refused

    def einsum(self, equation: str, *operands: Any) -> Any:
        if len(operands) == 1:
            return self._torch.einsum(equation, *operands)
        terms = tuple(map(tuple, equation.replace("->", ",").split(",")))
        return self._step(lambda: self._torch.einsum(equation, *operands), terms, *operands)

    def tensordot(self, a: Any, b: Any, axes: tuple[Sequence[int], Sequence[int]]) -> Any:
        shared = dict(zip(axes[1], axes[0], strict=True))
        left, right = tuple(range(a.ndim)), tuple(shared.get(axis, a.ndim + axis) for axis in range(b.ndim))
        output = tuple(index for index in left + right if index not in axes[0])
        return self._step(lambda: self._torch.tensordot(a, b, axes), (left, right, output), a, b)

    def _step(self, whole: Callable[[], Any], terms: tuple[tuple, ...], a: Any, b: Any) -> Any:
        key = terms, a.stride(), b.stride()
        if key not in self.too_wide:
            try:
                return whole()
            except RuntimeError:
                if max(map(len, terms)) <= self.most_dimensions:
                    raise
                self.too_wide.add(key)
        left, right, output = terms
        sizes = dict(zip(left + right, a.shape + b.shape, strict=True))
        batch = [index for index in left if index in right and index in output]
        summed = [index for index in left if index not in output]
        rows, columns = [index for index in left if index not in right], [index for index in right if index not in left]

        def matrices(tensor: Any, term: tuple, *groups: list) -> Any:
            ordered = self._contiguous(tensor.permute([term.index(index) for group in groups for index in group]))
            return ordered.view([math.prod(sizes[index] for index in group) for group in groups])

        product = matrices(a, left, batch, rows, summed) @ matrices(b, right, batch, summed, columns)
        order = batch + rows + columns
        return product.view([sizes[index] for index in order]).permute([order.index(index) for index in output])

    def _contiguous(self, tensor: Any) -> Any:
        """Each copy moves as many axes to their places as it can. Axes that stay neighbours count as one dimension."""
        while not tensor.is_contiguous():
            stored = sorted(range(tensor.ndim), key=tensor.stride, reverse=True)
            for placed in range(tensor.ndim, 0, -1):
                order = [*range(placed), *(axis for axis in stored if axis >= placed)]
                if dimensions(tensor.permute(order)) <= self.most_dimensions:
                    break
            tensor = tensor.permute(order).contiguous().permute(np.argsort(order).tolist())
        return tensor


def dimensions(tensor: Any) -> int:
    """How many dimensions a copy of `tensor` into contiguous memory has, once torch has joined what it can."""
    axes = [(size, stride) for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
    return 1 + sum(outer != size * stride for (_, outer), (size, stride) in itertools.pairwise(axes))


def contraction(
    tree: cotengra.ContractionTree, network: Network, dtype: np.dtype, steps: TorchSteps | None = None
) -> Callable:
    """On NumPy, or on torch where its `steps` are given. The arrays are in place before it is called."""
    import torch

    arrays: list[Any] = [array.astype(dtype) for array in network.arrays]
    if steps is None:
        return lambda: np.asarray(tree.contract(arrays))
    tensors = [torch.from_numpy(array).to(steps.device) for array in arrays]
    implementation = steps.einsum, steps.tensordot
    return lambda: tree.contract(tensors, implementation=implementation).cpu().numpy()


def slicing_starts(network: Network, elements: int, seconds: float) -> list[Tree]:
    """Our cheapest unsliced tree, and before it the one that we slice best into `elements`, if that is another."""
    sliced_trees = SlicedTrees(find_trees(factor(network).graph, seconds))
    width = min(elements.bit_length() - 1, sliced_trees.whole.largest.bit_length()) - 1
    costs = [tree.log2_cost for tree in sliced_trees.sliced_starts(width)]
    return [sliced_trees.starts[start] for start in dict.fromkeys([costs.index(min(costs)), 0])]


def cotengra_slicing(start: Tree, network: Network, elements: int, objective: str) -> cotengra.ContractionTree:
    """cotengra's slicing with reconfiguration, from `start` until the tensors alive at once fit in `elements`.

    It is charged nothing for its copies, and is given the order of steps that keeps least alive.
    """
    if not importlib.util.find_spec("cotengrust"):
        raise SystemExit("cotengra's reconfiguration is too slow without its Rust kernels: pip install cotengrust")
    random.seed(0)  # slice_and_reconfigure takes no seed, and draws from this generator
    tree, size = _converted(start, network).subtree_reconfigure(minimize=objective), 2 ** (elements.bit_length() - 1)
    while _least_peak(tree) > elements:
        tree, size = tree.slice_and_reconfigure(size, minimize=objective), size // 2
    return tree


def _least_peak(tree: cotengra.ContractionTree) -> int:
    peaks = {leaf: tree.get_size(leaf) for leaf in tree.gen_leaves()}
    for parent, *pair in tree.traverse():
        alive = tree.get_size(parent) + sum(map(tree.get_size, pair))
        orders = (max(peaks[first], tree.get_size(first) + peaks[second]) for first, second in (pair, pair[::-1]))
        peaks[parent] = max(alive, min(orders))
    return peaks[tree.root]
