"""Finding a path: cotengra's randomised greedy trees, annealed and reconfigured for as long as that pays."""

import itertools
import json
import os
import time
from pathlib import Path
from typing import Any

from runners.caches import cache_folder
from workloads.errors import BadInput, require_extra
from workloads.tensor_network.paths.annealing import WorkingTree
from workloads.tensor_network.paths.tree import Graph, Tree

MAX_SEARCHED_TENSORS = 20_000
_TRIVIAL = 200_000  # multiply-adds that are not worth loading the annealer for
_COST_PER_SECOND = 1e9  # a second of search for this much cost, which is a few contractions on one core
_LEAST_SECONDS = 0.1
_MOST_MOVES = 10_000_000  # in one annealing run


def find_tree(graph: Graph, seconds: float) -> Tree:
    """Searches for at most about `seconds` of CPU time, counting what earlier searches of this graph spent."""
    if len(graph.inputs) > MAX_SEARCHED_TENSORS:
        raise BadInput(
            f"{len(graph.inputs):,} tensors remain after simplification; the limit is {MAX_SEARCHED_TENSORS:,}"
        )
    # Taking the tensors as they come is the state-vector order of a circuit, and a sweep through an error model.
    count = len(graph.inputs)
    sweep = Tree(graph, tuple((count + leaf - 2 if leaf > 1 else 0, leaf) for leaf in range(1, count)))
    if count == 2 or sweep.multiply_adds < _TRIVIAL:
        return sweep
    file = cache_folder("paths") / f"{graph.fingerprint}.json"
    if (known := read_cached(file)) and known["seconds"] >= _budget(known["log2_cost"], seconds):
        return cached_tree(graph, known)
    seeds = [sweep, cached_tree(graph, known)] if known else [sweep]
    best, spent = _search(graph, seeds, seconds, known["seconds"] if known else 0.0)
    if not (rival := read_cached(file)) or rival["log2_cost"] >= best.log2_cost - 1e-9:
        write_cached(file, best.tree(), seconds=spent, log2_cost=best.log2_cost)
    return best.tree()


def _budget(log2_cost: float, seconds: float) -> float:
    return min(max(2 ** min(log2_cost, 100) / _COST_PER_SECOND, _LEAST_SECONDS), seconds)


def _search(graph: Graph, seeds: list[Tree], seconds: float, spent: float) -> tuple[WorkingTree, float]:
    require_extra("tensor-network", "cotengra")
    from cotengra.pathfinders.path_basic import optimize_random_greedy_track_flops

    starts = [WorkingTree(seed) for seed in seeds]
    best = min(starts, key=lambda tree: tree.log2_cost)
    best.copy().anneal(1, 1.0, 0)  # compiles before the clock starts
    started = time.thread_time() - spent
    count = len(graph.inputs)
    for attempt in itertools.count():
        # Runs start short, for cheap networks, and lengthen. Fresh starts alternate with reheating the best.
        sweeps = min(int(300 * 1.3 ** min(attempt, 50)), _MOST_MOVES * 8 // (count * max(len(best.weights), 8)) + 1)
        if attempt % 2 == 0 and (attempt == 0 or attempt % 4 == 2):
            path, _ = optimize_random_greedy_track_flops(
                graph.inputs, graph.output, dict(enumerate(graph.sizes)), ntrials=1, seed=attempt, use_ssa=True
            )
            tree, heat = WorkingTree(Tree(graph, _as_pairs(path, count))), 2.0
        elif attempt % 4 == 0 or attempt == 1:
            tree, heat = starts[0].copy(), 2.0
        else:
            tree, heat = best.copy(), 0.5 if attempt % 4 == 1 else 0.25
        tree.anneal(sweeps, heat, attempt)
        best = min(best, tree, key=lambda tree: tree.log2_cost)
        if (spent := time.thread_time() - started) >= _budget(best.log2_cost, seconds):
            break
    return best, spent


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


def read_cached(file: Path) -> dict[str, Any] | None:
    try:
        return json.loads(file.read_text())
    except (OSError, ValueError):
        return None


def cached_tree(graph: Graph, content: dict[str, Any]) -> Tree:
    return Tree(graph, tuple(map(tuple, content["pairs"])), tuple(content["sliced"]))


def write_cached(file: Path, tree: Tree, **notes: float) -> None:
    draft = file.with_suffix(f".{os.uname().nodename}.{os.getpid()}")
    draft.write_text(json.dumps({"pairs": tree.pairs, "sliced": tree.sliced, **notes}))
    draft.replace(file)
