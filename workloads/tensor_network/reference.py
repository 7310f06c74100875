"""The plain NumPy specification: of one kernel call, and of a whole sliced contraction."""

import itertools

import numpy as np

from workloads.tensor_network.engines.interface import Product, offsets
from workloads.tensor_network.network import einsum
from workloads.tensor_network.paths.tree import Tree


def multiply(product: Product, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The flat result of a product of two flat operands."""
    batch, m, n, k = (offsets(axes) for axes in (product.batch, product.m, product.n, product.k))
    left = a[batch[0][:, None, None] + m[0][:, None] + k[0]]
    right = b[batch[1][:, None, None] + k[1][:, None] + n[1]]
    return (left @ right).reshape(-1)


def contract(tree: Tree, leaves: list[np.ndarray]) -> np.ndarray:
    """The flat sum of all slices."""
    graph = tree.graph
    result = np.zeros([graph.sizes[mode] for mode in graph.output], np.result_type(*leaves))
    for values in itertools.product(*(range(graph.sizes[mode]) for mode in tree.sliced)):
        fixed = dict(zip(tree.sliced, values, strict=True))
        tensors = []
        for term, leaf in zip(graph.inputs, leaves, strict=True):
            part = leaf.reshape([graph.sizes[mode] for mode in term])[tuple(fixed.get(m, slice(None)) for m in term)]
            tensors.append(([mode for mode in term if mode not in fixed], part))
        for left, right in tree.pairs:
            kept = list(tree.legs[len(tensors)])
            tensors.append((kept, einsum(kept, tensors[left], tensors[right])))
        place = tuple(fixed.get(mode, slice(None)) for mode in graph.output)
        result[place] += einsum([mode for mode in graph.output if mode not in fixed], tensors[-1])
    return result.reshape(-1)
