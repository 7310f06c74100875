"""Trees kept on disk between runs. A file that is missing or damaged is a miss, and is written again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runners.worker.caches import write_cache_file
from workloads.tensor_network.paths.tree import Graph, Tree, checked_pairs


@dataclass(frozen=True)
class Cached:
    """What earlier searches found.

    Attributes:
        trees: At least one, the cheapest first.
        seconds: The CPU time spent on finding them.
    """

    trees: list[Tree]
    seconds: float


def as_json(trees: Sequence[Tree]) -> list[Any]:
    """Returns each tree's pairs and sliced modes, as the cache and a stored study hold them."""
    return [[tree.pairs, tree.sliced] for tree in trees]


def from_json(content: list[Any], graph: Graph) -> list[Tree]:
    """Returns the trees that `as_json` wrote.

    Raises:
        ValueError: They are not trees of `graph`.
    """
    trees = [Tree(graph, checked_pairs(pairs, len(graph.inputs)), tuple(sliced)) for pairs, sliced in content]
    if not trees or not all(mode in graph.appearances for tree in trees for mode in tree.sliced):
        raise ValueError("the saved trees are not those of this network")
    return trees


def read_cached(file: Path, graph: Graph) -> Cached | None:
    """Returns the trees of `graph` in `file`, or None if it holds none."""
    try:
        trees, seconds = json.loads(file.read_text())
        return Cached(from_json(trees, graph), float(seconds))
    except (OSError, ValueError, TypeError):
        return None


def write_cached(file: Path, trees: Sequence[Tree], seconds: float = 0.0) -> None:
    """Saves `trees` in `file`, with the CPU time that was spent on finding them."""
    write_cache_file(file, json.dumps([as_json(trees), seconds]).encode())
