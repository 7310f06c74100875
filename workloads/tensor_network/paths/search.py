"""Finding a contraction path: greedy trees, annealed and reconfigured for as long as that pays."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Sequence
from operator import attrgetter

from runners.progress import report_progress
from runners.worker.caches import cache_folder
from workloads.errors import BadInput, require_extra
from workloads.tensor_network import KERNEL_VERSION
from workloads.tensor_network.paths import large_graphs
from workloads.tensor_network.paths.bitset_tree import BitsetTree
from workloads.tensor_network.paths.cache import Cached, read_cached, write_cached
from workloads.tensor_network.paths.tree import Graph, Pairs, Tree, sweep_pairs

MAX_SEARCHED_TENSORS = 20_000
_TRIVIAL_MULTIPLY_ADDS = 200_000  # are not worth loading the annealer for
_MULTIPLY_ADDS_PER_STEP = 10  # take less time than starting a step does
_ONE_SECOND_COST = 5e7  # earns a second of search; gains dwindle, so a hundred times the cost earns ten
_LEAST_SECONDS = 0.1
_MOST_WORD_MOVES = 40_000_000  # rotations × words of a bit set, in one annealing run
_MOST_TREES = 24
_LOG2_DEAREST = 3.0  # a tree is kept for slicing if it costs at most this many doublings more than the best
_LOG2_TOLERABLE_COST = 32  # contracting such a tree takes about as long as building a large graph's next first tree
_FRESH_TEMPERATURE = 0.7
_REHEATING_TEMPERATURE = 0.3
# cotengra's greedy search cannot be interrupted, and once it has this many candidates it rescans them at every step.
_RESCANNED_CANDIDATES = 2**14
_SECONDS_PER_RESCANNED_CANDIDATE = 5e-7

_by_cost = attrgetter("log2_cost")


def find_trees(graph: Graph, seconds: float) -> list[Tree]:
    """Searches for contraction trees, or takes them from the cache.

    Args:
        graph: The network's shape.
        seconds: The most CPU time for the search, counting what earlier searches of this graph spent. A first tree is
            always completed, and a cheap graph takes less.

    Returns:
        The cheapest tree found, and after it others that may slice better. None is sliced.

    Raises:
        BadInput: The graph has more than MAX_SEARCHED_TENSORS tensors.
    """
    tensors = len(graph.inputs)
    if tensors > MAX_SEARCHED_TENSORS:
        raise BadInput(f"{tensors:,} tensors remain after simplification; the limit is {MAX_SEARCHED_TENSORS:,}")
    # Taking the tensors as they come is the state-vector order of a circuit, and a sweep through an error model.
    sweep = Tree(graph, sweep_pairs(range(tensors), tensors))
    if tensors == 2 or sweep.multiply_adds < _MULTIPLY_ADDS_PER_STEP * tensors:
        return [sweep]
    if sweep.multiply_adds < _TRIVIAL_MULTIPLY_ADDS:
        return [min(sweep, large_graphs.greedy_tree(graph), key=_by_cost)]
    file = cache_folder("paths") / f"{graph.fingerprint}-{KERNEL_VERSION}.json"
    known = read_cached(file, graph) or Cached([], 0.0)
    if known.trees and known.seconds >= _earned_seconds(known.trees[0].log2_cost, seconds):
        return known.trees
    search = _search_by_subtrees if large_graphs.is_large(graph) else _search_whole
    _load_libraries()
    budget = _Budget(seconds, known.seconds)
    trees = search(sweep, known, budget)
    written_meanwhile = read_cached(file, graph)
    if written_meanwhile is None or written_meanwhile.trees[0].log2_cost >= trees[0].log2_cost - 1e-9:
        write_cached(file, trees, budget.spent_seconds)
    return trees


def _earned_seconds(log2_cost: float, most_seconds: float) -> float:
    """Returns how long a graph is worth searching, given the cost of its best tree so far."""
    earned = math.sqrt(2 ** min(log2_cost, 100) / _ONE_SECOND_COST)
    return min(max(earned, _LEAST_SECONDS), most_seconds)


class _Budget:
    """The CPU time of a search, together with the earlier ones of its graph."""

    def __init__(self, most_seconds: float, earlier_seconds: float) -> None:
        self.most_seconds = most_seconds
        self._started = time.thread_time() - earlier_seconds

    @property
    def spent_seconds(self) -> float:
        return time.thread_time() - self._started

    def is_spent(self, best_log2_cost: float) -> bool:
        spent, earned = self.spent_seconds, _earned_seconds(best_log2_cost, self.most_seconds)
        report_progress(min(spent, earned), earned, "seconds of path search", f"best cost 2^{best_log2_cost:.1f}")
        return spent >= earned


def _load_libraries() -> None:
    """Imports cotengra and has Numba compile the annealer, so that neither counts as searching."""
    require_extra("tensor-network", "cotengra")
    two_vectors = Graph(((0,), (0,)), (), (2,))
    BitsetTree(_random_greedy_tree(two_vectors, 0)).anneal(1, 1.0, 0)


def _search_whole(sweep: Tree, known: Cached, budget: _Budget) -> list[Tree]:
    """Anneals greedy trees and the sweep, and on every fourth attempt reheats the best tree."""
    graph = sweep.graph
    found = sorted(map(BitsetTree, [sweep, *known.trees]), key=_by_cost)
    most_sweeps = _MOST_WORD_MOVES // (len(graph.inputs) * max(found[0].words, 8)) + 1
    fresh_start = _fresh_starts(graph, budget.most_seconds)
    for attempt in itertools.count():
        sweeps = min(int(500 * 1.5 ** min(attempt, 50)), most_sweeps)  # Runs start short, for cheap networks.
        seed = attempt + int(1000 * known.seconds)  # A search that goes on does not repeat the earlier one's seeds.
        if attempt % 4 == 3:
            tree = found[0].copy()
            tree.anneal(sweeps, _REHEATING_TEMPERATURE, seed)
            found[0] = min(found[0], tree, key=_by_cost)
        else:
            tree = BitsetTree(sweep if attempt % 8 == 1 else fresh_start(seed))
            tree.anneal(sweeps, _FRESH_TEMPERATURE, seed)
            found = sorted([*found, tree], key=_by_cost)[:_MOST_TREES]
        if budget.is_spent(found[0].log2_cost):
            break
    return [tree.tree() for tree in found if tree.log2_cost <= found[0].log2_cost + _LOG2_DEAREST]


def _search_by_subtrees(sweep: Tree, known: Cached, budget: _Budget) -> list[Tree]:
    """Takes the best of a few trees that are quick to build, and anneals its subtrees pass after pass."""
    best = min([sweep, *known.trees], key=_by_cost)
    for build in (large_graphs.banded_sweep, large_graphs.greedy_tree):
        if best.log2_cost > _LOG2_TOLERABLE_COST or not budget.is_spent(best.log2_cost):
            best = min(best, build(sweep.graph), key=_by_cost)
    seed = int(1000 * known.seconds)
    while best.largest <= large_graphs.HOPELESS_ELEMENTS and not budget.is_spent(best.log2_cost):
        best = large_graphs.anneal_subtrees(best, seed, functools.partial(budget.is_spent, best.log2_cost))
        seed += 1
    return [best]


def _fresh_starts(graph: Graph, most_seconds: float) -> Callable[[int], Tree]:
    """Returns what gives each seed its tree to anneal: cotengra, unless one of its trees would take too long."""
    candidates = large_graphs.neighbouring_pairs(graph)
    rescanning_seconds = len(graph.inputs) * candidates * _SECONDS_PER_RESCANNED_CANDIDATE
    if candidates < _RESCANNED_CANDIDATES or rescanning_seconds < max(most_seconds / 4, 1.0):
        return functools.partial(_random_greedy_tree, graph)
    quick_tree = min(large_graphs.banded_sweep(graph), large_graphs.greedy_tree(graph), key=_by_cost)
    return lambda seed: quick_tree


def _random_greedy_tree(graph: Graph, seed: int) -> Tree:
    from cotengra.pathfinders.path_basic import optimize_random_greedy_track_flops

    path, _ = optimize_random_greedy_track_flops(
        graph.inputs, graph.output, dict(enumerate(graph.sizes)), ntrials=1, seed=seed, use_ssa=True
    )
    return Tree(graph, _as_pairs(path, len(graph.inputs)))


def _as_pairs(path: Sequence[Sequence[int]], tensors: int) -> Pairs:
    """Rewrites a path of cotengra's, whose steps may also take one tensor or more than two."""
    numbers = list(range(tensors))  # ours, for each of cotengra's
    pairs: list[tuple[int, int]] = []
    for step in path:
        operands = [numbers[tensor] for tensor in step]
        pairs += sweep_pairs(operands, tensors + len(pairs))
        numbers.append(operands[0] if len(operands) == 1 else tensors + len(pairs) - 1)
    return tuple(pairs)
