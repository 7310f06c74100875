"""Trees kept on disk between runs."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads.tensor_network.paths.tree import Graph, Tree


@dataclass(frozen=True)
class Cached:
    trees: list[Tree]
    seconds: float  # spent on finding them
    log2_cost: float  # of the first


def as_json(trees: Sequence[Tree]) -> list[Any]:
    return [[tree.pairs, tree.sliced] for tree in trees]


def from_json(content: list[Any], graph: Graph) -> list[Tree]:
    return [Tree(graph, tuple(map(tuple, pairs)), tuple(sliced)) for pairs, sliced in content]


def read_cached(file: Path, graph: Graph) -> Cached | None:
    try:
        trees, seconds, log2_cost = json.loads(file.read_text())
    except (OSError, ValueError):
        return None
    return Cached(from_json(trees, graph), seconds, log2_cost)


def write_cached(file: Path, trees: Sequence[Tree], seconds: float = 0.0, log2_cost: float = 0.0) -> None:
    draft = file.with_suffix(f".{os.uname().nodename}.{os.getpid()}")
    draft.write_text(json.dumps([as_json(trees), seconds, log2_cost]))
    draft.replace(file)
