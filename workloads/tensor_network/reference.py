"""The plain NumPy specification: of one kernel call, and of a whole sliced contraction."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from workloads.tensor_network.engines.interface import Product, offsets
from workloads.tensor_network.paths.tree import Tree
from workloads.tensor_network.scaling import Extended

Array = TypeVar("Array", np.ndarray, Extended)


def multiply(product: Product, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the flat result of one product of two flat operands."""
    batch, m, n, k = (offsets(axes) for axes in (product.batch, product.m, product.n, product.k))
    left = a[batch[0][:, None, None] + m[0][:, None] + k[0]]
    right = b[batch[1][:, None, None] + k[1][:, None] + n[1]]
    return (left @ right).reshape(-1)


def contract(tree: Tree, leaves: Sequence[Array], total: Array, slices: Iterable[int]) -> Array:
    """Adds `slices` to `total`, and returns that flat. Each step is a transposition and a batched matrix product."""
    graph = tree.graph

    def unfolded(array: Array, modes: Iterable[int]) -> Array:
        return array.reshape([graph.sizes[mode] for mode in modes])

    def folded(array: Array, modes: list[int], *groups: list[int]) -> Array:
        order = [modes.index(mode) for group in groups for mode in group]
        return array.transpose(order).reshape([graph.size(group) for group in groups])

    def selecting(modes: Iterable[int], fixed: dict[int, int]) -> Any:
        return (*(fixed.get(mode, slice(None)) for mode in modes), ...)

    total = unfolded(total, graph.output)
    for number in slices:
        fixed = dict(zip(tree.sliced, slice_values(tree, number), strict=True))
        tensors = {}
        for position, (term, leaf) in enumerate(zip(graph.inputs, leaves, strict=True)):
            part = unfolded(leaf, term)[selecting(term, fixed)]
            tensors[position] = part, [mode for mode in term if mode not in fixed]
        for result, (left, right) in enumerate(tree.pairs, len(leaves)):
            (a, a_modes), (b, b_modes), kept = tensors.pop(left), tensors.pop(right), tree.legs[result]
            batch = [mode for mode in a_modes if mode in b_modes and mode in kept]
            m = [mode for mode in a_modes if mode not in b_modes]
            n = [mode for mode in b_modes if mode not in a_modes]
            k = [mode for mode in a_modes if mode not in kept]
            product = folded(a, a_modes, batch, m, k) @ folded(b, b_modes, batch, k, n)
            tensors[result] = unfolded(product, batch + m + n), batch + m + n
        [(root, modes)] = tensors.values()
        order = [modes.index(mode) for mode in graph.output if mode not in fixed]
        total[selecting(graph.output, fixed)] += root.transpose(order)
    return total.reshape([-1])


def slice_values(tree: Tree, number: int) -> list[int]:
    """Returns the values of the sliced modes in slice `number`. The last mode runs fastest."""
    values = []
    for mode in tree.sliced[::-1]:
        number, value = divmod(number, tree.graph.sizes[mode])
        values.append(value)
    return values[::-1]
