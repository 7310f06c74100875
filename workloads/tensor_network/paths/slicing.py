"""Sliced trees, derived from a path by a fixed seed and number of steps."""

import math
from collections.abc import Iterator

from runners.caches import cache_folder
from workloads.contract import fingerprint
from workloads.tensor_network import KERNEL_VERSION
from workloads.tensor_network.paths.annealing import WorkingTree
from workloads.tensor_network.paths.search import cached_tree, read_cached, write_cached
from workloads.tensor_network.paths.tree import Tree

_COST_PER_MOVE = 2000  # multiply-adds of contraction that earn one annealing move in each halving
_MOST_MOVES = 6_000_000
_ROUNDS = 12
_WORTH_CACHING = 100_000  # moves


class Ladder:
    """A tree, and below it ever narrower ones: each halves the largest result of the one before, or more.

    With `keep_order`, modes are sliced and the pairs stay as they are.
    """

    def __init__(self, tree: Tree, keep_order: bool = False) -> None:
        self.trees = [tree]
        self.keep_order = keep_order

    def __iter__(self) -> Iterator[Tree]:
        rung = 0
        while rung < len(self.trees) or self.trees[-1].largest > 1:
            if rung == len(self.trees):
                self.trees.append(self._below(self.trees[-1]))
            yield self.trees[rung]
            rung += 1

    def _below(self, tree: Tree) -> Tree:
        width = (tree.largest - 1).bit_length() - 1
        if self.keep_order:
            working = WorkingTree(tree)
            working.slice_more(width)
            return Tree(tree.graph, tree.pairs, working.tree().sliced)
        moves = min(tree.multiply_adds // _COST_PER_MOVE, _MOST_MOVES)
        if moves < _WORTH_CACHING:
            return _narrowed(tree, width, moves)
        name = fingerprint(tree.graph.fingerprint, tree.pairs, tree.sliced, KERNEL_VERSION)
        file = cache_folder("paths") / f"sliced-{name}.json"
        if known := read_cached(file):
            return cached_tree(tree.graph, known)
        write_cached(file, narrower := _narrowed(tree, width, moves))
        return narrower


def _narrowed(tree: Tree, width: int, moves: int) -> Tree:
    """Each round gives one sliced mode up, anneals against the width, and slices whatever is still too wide."""
    best = WorkingTree(tree)
    rounds = _ROUNDS if moves > _WORTH_CACHING else 3
    sweeps = math.ceil(moves * 8 / max(len(best.weights), 8) / (rounds * len(tree.pairs))) + 16
    unsliced = best.copy()
    best.slice_to(width)
    for attempt in range(rounds):
        trial = (unsliced if attempt == 1 else best).copy()
        if attempt > 1 and trial.sliced:
            dropped = trial.sliced[(attempt * 7 + width) % len(trial.sliced)]
            trial.set_sliced([bit for bit in trial.sliced if bit != dropped])
            if attempt % 2:
                trial.slice_to(width, barred=dropped)
        trial.anneal(sweeps, (0.5, 0.3, 0.2)[attempt % 3], seed=attempt, width=width)
        trial.slice_to(width)
        trial.anneal(sweeps // 4, 0.1, seed=attempt, width=width)
        trial.slice_to(width)
        best = min(best, trial, key=lambda option: option.log2_cost)
    return best.tree()
