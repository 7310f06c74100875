"""Trees for graphs of many thousands of tensors, in time and memory that grow about linearly.

Such a graph can be contracted only if it is narrow, like a chain or a strip. A bit set of all modes for each tensor
would take memory that grows with the square of its length, so its tree is annealed one small subtree at a time.
"""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order, connected_components

from workloads.tensor_network.paths.bitset_tree import BitsetTree
from workloads.tensor_network.paths.greedy_slicing import incidence
from workloads.tensor_network.paths.tree import Graph, Pairs, Tree, sweep_pairs

HOPELESS_ELEMENTS = 2**128  # No slicing makes such a result fit, so nothing is spent on improving its tree.

_MOST_BITS = 2**25  # tensors × modes; a BitsetTree then takes 8 MB
_MOST_HOLDERS = 16  # A mode in more tensors makes none of them neighbours, as in cotengra.
_SUBTREE_STEPS = (128, 181, 97, 149)  # Passes take them in turn, so that the subtrees' borders move.
_SUBTREE_SWEEPS = 200
_SUBTREE_TEMPERATURE = 0.3


def is_large(graph: Graph) -> bool:
    """Returns whether a graph is too large to be searched and annealed as a whole."""
    return len(graph.inputs) * len(graph.sizes) > _MOST_BITS


def neighbouring_pairs(graph: Graph) -> int:
    """Returns how many candidates a greedy search starts with: the pairs of tensors that hold each mode."""
    return sum(math.comb(count, 2) for count in graph.appearances.values() if count <= _MOST_HOLDERS)


def banded_sweep(graph: Graph) -> Tree:
    """Returns the breadth-first sweep from a far end, which runs along a strip however its tensors are listed."""
    tensors = len(graph.inputs)
    # A mode that is held all along the graph, such as a batch index, says nothing about which tensors are near.
    most_holders = max(_MOST_HOLDERS, math.isqrt(tensors))
    local_modes = [[mode for mode in term if graph.appearances[mode] <= most_holders] for term in graph.inputs]
    holds = incidence(local_modes, len(graph.sizes))
    tensors_and_modes = scipy.sparse.block_array([[None, holds], [holds.T, None]], format="csr")
    order = _order_from_far_ends(tensors_and_modes)
    return Tree(graph, sweep_pairs(order[order < tensors].tolist(), tensors))


def _order_from_far_ends(adjacency: scipy.sparse.csr_array) -> NDArray[np.int32]:
    """Orders each connected component breadth first, from the node that a first such search reached last.

    A search from the middle of a strip would advance on two fronts, and hold twice as many modes.
    """
    nodes = adjacency.shape[0]
    _, component = connected_components(adjacency, directed=False)
    order = np.arange(nodes, dtype=np.int32)
    for _ in range(2):
        backwards = order[::-1]
        ends = backwards[np.unique(component[backwards], return_index=True)[1]]
        # One further node leads to an end of every component, so that a single search covers them all.
        root = scipy.sparse.csr_array((np.ones(len(ends)), ends, [0, len(ends)]), shape=(1, nodes))
        rooted = scipy.sparse.vstack([adjacency, root], format="csr")
        rooted.resize(nodes + 1, nodes + 1)
        order = breadth_first_order(rooted, nodes, return_predecessors=False)[1:]
    return order[np.argsort(component[order], kind="stable")]


def greedy_tree(graph: Graph) -> Tree:
    """Returns the greedy tree of opt_einsum: each step joins the neighbours whose result frees the most memory."""
    sizes, appearances = graph.sizes, graph.appearances
    # For each tensor that is still to be contracted, how many inputs inside it hold each of its modes.
    counts = {tensor: Counter(term) for tensor, term in enumerate(graph.inputs)}
    elements = [graph.size(term) for term in graph.inputs]
    holders: dict[int, set[int]] = defaultdict(set)
    queue: list[tuple[int, int, int, int]] = []

    def offer(tensor: int) -> None:
        """Queues a new tensor with each of its neighbours."""
        ours = counts[tensor]
        neighbours: set[int] = set()
        for mode in ours:
            if len(holders[mode]) < _MOST_HOLDERS:
                neighbours |= holders[mode]
            holders[mode].add(tensor)
        for other in neighbours:
            result = elements[tensor] * elements[other]
            for mode, count in counts[other].items():
                if mode in ours:
                    result //= sizes[mode] ** (2 if count + ours[mode] == appearances[mode] else 1)
            heapq.heappush(queue, (result - elements[tensor] - elements[other], other, tensor, result))

    for tensor in range(len(graph.inputs)):
        offer(tensor)
    pairs: list[tuple[int, int]] = []
    while queue:
        _, left, right, result_elements = heapq.heappop(queue)
        if left not in counts or right not in counts:
            continue
        if result_elements > HOPELESS_ELEMENTS:
            break
        joined = counts.pop(left) + counts.pop(right)
        for mode in joined:
            holders[mode] -= {left, right}
        result = len(elements)
        counts[result] = Counter({mode: count for mode, count in joined.items() if count < appearances[mode]})
        elements.append(result_elements)
        pairs.append((left, right))
        offer(result)
    unconnected = sorted(counts, key=elements.__getitem__)
    return Tree(graph, (*pairs, *sweep_pairs(unconnected, len(elements))))


def anneal_subtrees(tree: Tree, seed: int, is_out_of_time: Callable[[], bool]) -> Tree:
    """Cuts a tree into small subtrees, and anneals each as a graph of its own.

    Args:
        tree: An unsliced tree.
        seed: Of the random moves and of the cuts.
        is_out_of_time: Asked before each subtree. Once it is true, the remaining ones stay as they are.

    Returns:
        A tree that costs no more.
    """
    leaves = len(tree.graph.inputs)
    pairs: list[tuple[int, int]] = []
    renumbered = {leaf: leaf for leaf in range(leaves)}
    for top, operands, own_pairs in _subtrees(tree, _SUBTREE_STEPS[seed % len(_SUBTREE_STEPS)]):
        if not is_out_of_time():
            subtree = BitsetTree(Tree(_graph_of(tree, operands, top), own_pairs))
            log2_cost_before = subtree.log2_cost
            subtree.anneal(_SUBTREE_SWEEPS, _SUBTREE_TEMPERATURE, seed)
            if subtree.log2_cost < log2_cost_before:
                own_pairs = subtree.tree().pairs
        numbers = [renumbered[operand] for operand in operands]
        for left, right in own_pairs:
            numbers.append(leaves + len(pairs))
            pairs.append((numbers[left], numbers[right]))
        renumbered[top] = numbers[-1]
    return Tree(tree.graph, tuple(pairs))


def _subtrees(tree: Tree, least_steps: int) -> Iterator[tuple[int, list[int], Pairs]]:
    """Yields each subtree after those below it: its top, its operands, and its steps with the operands from 0."""
    leaves = len(tree.graph.inputs)
    uncut: dict[int, list[int]] = {}  # for each result, the steps up to it that no subtree has taken yet
    for top, (left, right) in enumerate(tree.pairs, leaves):
        steps = [*uncut.pop(left, ()), *uncut.pop(right, ()), top]
        if len(steps) < least_steps and top < leaves + len(tree.pairs) - 1:
            uncut[top] = steps
            continue
        pairs = [tree.pairs[step - leaves] for step in steps]
        operands = sorted(set(itertools.chain.from_iterable(pairs)).difference(steps))
        numbers = {tensor: number for number, tensor in enumerate(operands + steps)}
        yield top, operands, tuple((numbers[first], numbers[second]) for first, second in pairs)


def _graph_of(tree: Tree, operands: list[int], top: int) -> Graph:
    """Returns the graph that contracts `operands` into `top`, with its modes numbered from 0."""
    modes = sorted(frozenset().union(*(tree.legs[operand] for operand in operands)))
    numbers = {mode: number for number, mode in enumerate(modes)}
    *inputs, output = (tuple(numbers[mode] for mode in tree.legs[tensor]) for tensor in (*operands, top))
    return Graph(tuple(inputs), output, tuple(tree.graph.sizes[mode] for mode in modes))
