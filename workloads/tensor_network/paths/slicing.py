"""Sliced trees, derived from a path by a fixed seed and number of steps."""

import math
import random
from collections.abc import Iterator, Sequence

from runners.worker.caches import cache_folder
from workloads.contract import fingerprint
from workloads.tensor_network import KERNEL_VERSION
from workloads.tensor_network.paths.bitset_tree import WorkingTree
from workloads.tensor_network.paths.cache import read_cached, write_cached
from workloads.tensor_network.paths.tree import Tree

_ONE_ROUND_COST = 1e6  # earns a round of exchanging sliced modes; a hundred times the cost earns ten
_MOST_ROUNDS = 72
_MOST_WORDS = 600_000  # over all rounds, of the tree's bit sets
_ROUNDS_PER_START = 3
_WORTH_CACHING = 10  # rounds
_SLACK = 0.1  # the mean log₂ of a loss that a round may keep


class Ladder:
    """A path, and below it ever narrower sliced trees: each halves the largest result of the one before, or more.

    `starts` are unsliced trees, the cheapest first. That one is often not the one to slice: on Sycamore with 20
    cycles, a tree of twice its cost can end a hundred times cheaper. With `keep_order`, modes of the one start are
    sliced and its pairs stay as they are.
    """

    def __init__(self, starts: Sequence[Tree], keep_order: bool = False) -> None:
        self.starts, self.whole, self.keep_order = starts, starts[0], keep_order
        self._rungs: dict[int, Tree] = {}
        self._descents: list[list[WorkingTree]] = []  # for each start, its tree after each halving

    def within(self, elements: int) -> Iterator[Tree]:
        """From the widest tree whose results have at most so many elements. Each depends on its width alone."""
        tree = self.whole if self.whole.largest <= elements else self._rung(max(elements.bit_length() - 1, 0))
        yield tree
        while tree.largest > 1:
            yield (tree := self._rung(_width(tree) - 1))

    def _rung(self, width: int) -> Tree:
        if width not in self._rungs:
            self._rungs[width] = self._in_order(width) if self.keep_order else self._reordered(width)
        return self._rungs[width]

    def _in_order(self, width: int) -> Tree:
        working = WorkingTree(self.whole)
        working.slice_to(width, fixed=len(self.whole.sliced))
        return Tree(self.whole.graph, self.whole.pairs, working.tree().sliced)

    def _reordered(self, width: int) -> Tree:
        graph = self.whole.graph
        name = fingerprint(graph.fingerprint, [start.pairs for start in self.starts], width, KERNEL_VERSION)
        file = cache_folder("paths") / f"sliced-{name}.json"
        if known := read_cached(file, graph):
            return known.trees[0]
        rough = min(self.descents(width), key=lambda tree: tree.log2_cost)
        tree = _polished(rough, width).tree()
        if _rounds(rough) >= _WORTH_CACHING:
            write_cached(file, [tree])
        return tree

    def descents(self, width: int) -> list[WorkingTree]:
        """The starts, sliced a halving at a time with a short annealing after each."""
        if not self._descents:
            count = 1 + _rounds(WorkingTree(self.whole)) // _ROUNDS_PER_START
            self._descents = [[WorkingTree(start)] for start in self.starts[:count]]
        top = _width(self.whole)
        for descent in self._descents:
            while (following := top - len(descent)) >= width:
                (sliced := descent[-1].copy()).slice_to(following)
                (annealed := sliced.copy()).anneal(100, 0.2, following, following)
                annealed.slice_to(following)
                descent.append(min(sliced, annealed, key=lambda tree: tree.log2_cost))
        return [descent[top - width] for descent in self._descents]


def _width(tree: Tree) -> int:
    return (tree.largest - 1).bit_length()


def _rounds(tree: WorkingTree) -> int:
    earned = math.sqrt(2 ** min(tree.log2_cost, 100) / _ONE_ROUND_COST)
    return int(min(earned, _MOST_ROUNDS, _MOST_WORDS / max(tree.steps.start * len(tree.weights), 1) + 2))


def _polished(tree: WorkingTree, width: int) -> WorkingTree:
    """Each round gives one sliced mode up, anneals against the width, and slices whatever is still too wide."""
    rng, best = random.Random(width), tree
    for seed in range(_rounds(tree)):
        trial = tree.copy()
        if trial.sliced:
            dropped = trial.sliced[int(rng.random() * len(trial.sliced))]
            trial.set_sliced([bit for bit in trial.sliced if bit != dropped])
            if rng.random() < 0.7:
                trial.slice_to(width, barred=dropped)
        trial.anneal(*((600, 0.4) if seed % 8 == 7 else (60, 0.125)), seed, width)
        trial.slice_to(width)
        if trial.log2_cost < tree.log2_cost - _SLACK * math.log(1 - rng.random()):
            tree = trial
        best = min(best, tree, key=lambda option: option.log2_cost)
    return best
