"""Finding a path: cotengra's randomised greedy trees, annealed and reconfigured for as long as that pays."""

import itertools
import math
import time

from runners.worker.caches import cache_folder
from workloads.errors import BadInput, require_extra
from workloads.tensor_network import KERNEL_VERSION
from workloads.tensor_network.paths.bitset_tree import WorkingTree
from workloads.tensor_network.paths.cache import Cached, read_cached, write_cached
from workloads.tensor_network.paths.tree import Graph, Tree

MAX_SEARCHED_TENSORS = 20_000
_TRIVIAL = 200_000  # multiply-adds that are not worth loading the annealer for
_ONE_SECOND_COST = 5e7  # earns a second of search; gains dwindle, so a hundred times the cost earns ten
_LEAST_SECONDS = 0.1
_MOST_MOVES = 5_000_000  # in one annealing run
_MOST_TREES = 24
_LOG2_DEAREST = 3.0  # a tree is kept for slicing if it costs at most this many doublings more than the best


def find_trees(graph: Graph, seconds: float) -> list[Tree]:
    """The cheapest tree found, and after it others that may slice better.

    It searches for at most about `seconds` of CPU time, counting what earlier searches of this graph spent.
    """
    if len(graph.inputs) > MAX_SEARCHED_TENSORS:
        raise BadInput(
            f"{len(graph.inputs):,} tensors remain after simplification; the limit is {MAX_SEARCHED_TENSORS:,}"
        )
    # Taking the tensors as they come is the state-vector order of a circuit, and a sweep through an error model.
    count = len(graph.inputs)
    sweep = Tree(graph, tuple((count + leaf - 2 if leaf > 1 else 0, leaf) for leaf in range(1, count)))
    if count == 2 or sweep.multiply_adds < _TRIVIAL:
        return [sweep]
    file = cache_folder("paths") / f"{graph.fingerprint}-{KERNEL_VERSION}.json"
    known = read_cached(file, graph) or Cached([], 0.0, math.inf)
    if known.trees and known.seconds >= _budget(known.log2_cost, seconds):
        return known.trees
    found, spent = _search(sweep, known, seconds)
    trees = [tree.tree() for tree in found]
    if not (rival := read_cached(file, graph)) or rival.log2_cost >= found[0].log2_cost - 1e-9:
        write_cached(file, trees, spent, found[0].log2_cost)
    return trees


def _budget(log2_cost: float, seconds: float) -> float:
    return min(max(math.sqrt(2 ** min(log2_cost, 100) / _ONE_SECOND_COST), _LEAST_SECONDS), seconds)


def _search(sweep: Tree, known: Cached, seconds: float) -> tuple[list[WorkingTree], float]:
    require_extra("tensor-network", "cotengra")
    from cotengra.pathfinders.path_basic import optimize_random_greedy_track_flops

    graph, count = sweep.graph, len(sweep.graph.inputs)
    found = sorted(map(WorkingTree, [sweep, *known.trees]), key=lambda tree: tree.log2_cost)
    found[0].copy().anneal(1, 1.0, 0)  # compiles before the clock starts
    started = time.thread_time() - known.seconds
    for attempt in itertools.count():
        # Runs start short, for cheap networks, and lengthen. Fresh starts alternate with reheating the best.
        longest = _MOST_MOVES * 8 // (count * max(len(found[0].weights), 8)) + 1
        sweeps, seed = min(int(500 * 1.5 ** min(attempt, 50)), longest), attempt + int(1000 * known.seconds)
        if attempt % 4 == 3:
            (tree := found[0].copy()).anneal(sweeps, 0.3, seed)
            found[0] = min(found[0], tree, key=lambda tree: tree.log2_cost)
        else:
            start = sweep
            if attempt % 8 != 1:
                path, _ = optimize_random_greedy_track_flops(
                    graph.inputs, graph.output, dict(enumerate(graph.sizes)), ntrials=1, seed=seed, use_ssa=True
                )
                start = Tree(graph, _as_pairs(path, count))
            (tree := WorkingTree(start)).anneal(sweeps, 0.7, seed)
            found = sorted([*found, tree], key=lambda tree: tree.log2_cost)[:_MOST_TREES]
        if (spent := time.thread_time() - started) >= _budget(found[0].log2_cost, seconds):
            break
    return [tree for tree in found if tree.log2_cost <= found[0].log2_cost + _LOG2_DEAREST], spent


def _as_pairs(path: list[list[int]], count: int) -> tuple[tuple[int, int], ...]:
    """cotengra's steps may also take one tensor, or more than two."""
    numbers = list(range(count))
    pairs: list[tuple[int, int]] = []
    for first, *others in path:
        number = numbers[first]
        for other in others:
            pairs.append((number, numbers[other]))
            number = count + len(pairs) - 1
        numbers.append(number)
    return tuple(pairs)
