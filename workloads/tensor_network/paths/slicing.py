"""Sliced trees of every width, derived from a path by fixed seeds and numbers of steps."""

import math
import random
from collections.abc import Iterator, Sequence
from operator import attrgetter

from runners.worker.caches import cache_folder
from workloads.contract import fingerprint
from workloads.tensor_network import KERNEL_VERSION
from workloads.tensor_network.paths.bitset_tree import BitsetTree
from workloads.tensor_network.paths.cache import read_cached, write_cached
from workloads.tensor_network.paths.greedy_slicing import LOG2_HOPELESS_SLICES, SparseTree
from workloads.tensor_network.paths.large_graphs import is_large
from workloads.tensor_network.paths.tree import Tree

_ONE_ROUND_COST = 1e6  # earns a round of exchanging sliced modes; a hundred times the cost earns ten
_MOST_ROUNDS = 72
_MOST_WORDS = 600_000  # over all rounds, of the tree's bit sets
_ROUNDS_PER_START = 3
_ROUNDS_WORTH_CACHING = 10
_EXCHANGE_TEMPERATURE = 0.1  # the mean log₂ of a loss that a round may keep
_RESLICING_PROBABILITY = 0.7  # that a round slices another mode before it anneals, and not only afterwards

_by_cost = attrgetter("log2_cost")


class SlicedTrees:
    """A path, and ever narrower sliced trees of it: each halves the largest result of the one before, or more.

    Slicing alternates with annealing, as in cotengra's dynamic slicing. The same starts always give the same trees.

    Args:
        starts: Unsliced trees, the cheapest first. That one is often not the one to slice: on Sycamore with 20
            cycles, a tree of twice its cost can end a hundred times cheaper.
        keep_order: Whether to slice the first start with its pairs and sliced modes as they are. A graph that is too
            large to anneal whole always keeps its order.

    Attributes:
        whole: The first start.
    """

    def __init__(self, starts: Sequence[Tree], keep_order: bool = False) -> None:
        self.starts, self.whole = starts, starts[0]
        self._keeps_order = keep_order or is_large(self.whole.graph)
        self._by_width: dict[int, Tree] = {}
        self._halvings: list[list[BitsetTree]] = []  # for each start, its tree after each halving

    def within(self, elements: int) -> Iterator[Tree]:
        """Yields ever narrower trees, from the widest whose results have at most so many elements.

        Each depends on its width alone. The last has results of one element, or else hopelessly many slices, and
        then it may be wider than was asked.
        """
        tree = self.whole
        if tree.largest > elements:
            tree = self._of_width(max(elements.bit_length() - 1, 0))
        yield tree
        while tree.largest > 1 and math.log2(tree.slices) < LOG2_HOPELESS_SLICES:
            tree = self._of_width(_width(tree) - 1)
            yield tree

    def sliced_starts(self, width: int) -> list[BitsetTree]:
        """Returns the starts that are worth trying, sliced to `width` a halving at a time with annealing after each."""
        if not self._halvings:
            count = 1 + _earned_rounds(BitsetTree(self.whole)) // _ROUNDS_PER_START
            self._halvings = [[BitsetTree(start)] for start in self.starts[:count]]
        whole_width = _width(self.whole)
        for trees in self._halvings:
            for narrower in range(whole_width - len(trees), width - 1, -1):
                trees.append(_narrowed(trees[-1], narrower))
        return [trees[whole_width - width] for trees in self._halvings]

    def _of_width(self, width: int) -> Tree:
        if width not in self._by_width:
            self._by_width[width] = self._in_order(width) if self._keeps_order else self._reordered(width)
        return self._by_width[width]

    def _in_order(self, width: int) -> Tree:
        tree = SparseTree(self.whole)
        tree.slice_to(width, fixed=len(self.whole.sliced))
        return Tree(self.whole.graph, self.whole.pairs, tree.sliced_modes)

    def _reordered(self, width: int) -> Tree:
        graph = self.whole.graph
        name = fingerprint(graph.fingerprint, [start.pairs for start in self.starts], width, KERNEL_VERSION)
        file = cache_folder("paths") / f"sliced-{name}.json"
        if known := read_cached(file, graph):
            return known.trees[0]
        rough = min(self.sliced_starts(width), key=_by_cost)
        if rough.is_hopeless:
            return rough.tree()
        tree = _exchange_sliced_modes(rough, width).tree()
        if _earned_rounds(rough) >= _ROUNDS_WORTH_CACHING:
            write_cached(file, [tree])
        return tree


def _width(tree: Tree) -> int:
    """Returns the log₂ of the largest result's elements, rounded up."""
    return (tree.largest - 1).bit_length()


def _earned_rounds(tree: BitsetTree) -> int:
    """Returns how many rounds of improvement a tree of this cost and size is worth."""
    earned = math.sqrt(2 ** min(tree.log2_cost, 100) / _ONE_ROUND_COST)
    affordable = _MOST_WORDS / max(len(tree.graph.inputs) * tree.words, 1) + 2
    return int(min(earned, affordable, _MOST_ROUNDS))


def _narrowed(tree: BitsetTree, width: int) -> BitsetTree:
    """Returns the tree sliced to `width`, and briefly annealed if that makes it cheaper."""
    if tree.is_hopeless:
        return tree
    sliced = tree.copy()
    sliced.slice_to(width)
    annealed = sliced.copy()
    annealed.anneal(sweeps=100, temperature=0.2, seed=width, width=width)
    annealed.slice_to(width)
    return min(sliced, annealed, key=_by_cost)


def _exchange_sliced_modes(tree: BitsetTree, width: int) -> BitsetTree:
    """Returns the best tree of a Metropolis walk over the choice of sliced modes.

    Each round gives one sliced mode up, anneals against the width, and slices whatever is still too wide.
    """
    rng, best = random.Random(width), tree
    for seed in range(_earned_rounds(tree)):
        proposal = tree.copy()
        if proposal.sliced:
            dropped = proposal.sliced[int(rng.random() * len(proposal.sliced))]
            proposal.set_sliced([column for column in proposal.sliced if column != dropped])
            if rng.random() < _RESLICING_PROBABILITY:
                proposal.slice_to(width, avoided=dropped)
        if seed % 8 == 7:  # Now and then a longer, hotter run lets the tree change its shape.
            proposal.anneal(sweeps=600, temperature=0.4, seed=seed, width=width)
        else:
            proposal.anneal(sweeps=60, temperature=0.125, seed=seed, width=width)
        proposal.slice_to(width)
        if proposal.log2_cost < tree.log2_cost - _EXCHANGE_TEMPERATURE * math.log(1 - rng.random()):
            tree = proposal
        best = min(best, tree, key=_by_cost)
    return best
