"""A user's own cotengra tree: saving it, reading it, and matching it to a network."""

import json
from collections.abc import Hashable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from workloads.errors import BadInput
from workloads.tensor_network.network import Network
from workloads.tensor_network.paths.tree import Factored, Pairs, Tree
from workloads.tensor_network.sources.network_file import read_json, read_terms


@dataclass(frozen=True)
class GivenTree:
    pairs: Pairs
    sliced: tuple[Hashable, ...]  # the network's indices

    def over(self, factored: Factored) -> Tree:
        sliced = tuple(mode for index in self.sliced for mode in factored.modes.get(index, ()))
        return Tree(factored.graph, self.pairs or ((0, 1),), sliced)


def save_tree(tree: Any, path: str | PathLike[str]) -> None:
    """Writes a `cotengra.ContractionTree`, with its sliced indices, for the `tree` key. It is a network file too."""
    Path(path).write_text(json.dumps(_content(tree), ensure_ascii=False), encoding="utf-8")


def read_tree(source: Any, network: Network) -> GivenTree:
    """From a saved file or a cotengra tree. Its indices may have other names than the network's."""
    if isinstance(source, str | PathLike):
        where, content = str(source), read_json(Path(source), "inputs", "output", "ssa_path")
    else:
        where, content = "the tree", _content(source)
    inputs = read_terms(content["inputs"], f"{where}: inputs")
    output, sliced = read_terms([content["output"], content.get("sliced", [])], f"{where}: output and sliced")
    ours, theirs = [*network.inputs, network.output], [*inputs, output]
    names = [pair for mine, given in zip(ours, theirs, strict=False) for pair in zip(given, mine, strict=False)]
    renamed = dict(names)
    if list(map(len, ours)) != list(map(len, theirs)) or not len(set(names)) == len(renamed) == len(network.size_dict):
        raise BadInput(
            f"{where} is for another network ({len(inputs)} tensors, where this one has {len(network.inputs)}); "
            "make it from the inputs, output and size_dict of autotune.tensor_network.network(...)"
        )
    if unknown := [index for index in sliced if index not in renamed]:
        raise BadInput(f"{where} slices {unknown[0]!r}, which is not an index of the network")
    return GivenTree(_pairs(content["ssa_path"], len(inputs), where), tuple(dict.fromkeys(map(renamed.get, sliced))))


def _content(tree: Any) -> dict[str, Any]:
    if not hasattr(tree, "get_ssa_path"):
        raise BadInput(f"a tree is a cotengra.ContractionTree or the path of a saved one, not a {type(tree).__name__}")
    if any(info.project is not None for info in tree.sliced_inds.values()):
        raise BadInput("the tree projects an index onto one value; select that value in the arrays instead")
    return {
        "inputs": [[str(index) for index in term] for term in tree.inputs],
        "output": [str(index) for index in tree.output],
        "size_dict": {str(index): int(size) for index, size in tree.size_dict.items()},
        "ssa_path": [list(pair) for pair in tree.get_ssa_path() if len(pair) > 1],
        "sliced": [str(index) for index in tree.sliced_inds],
    }


def _pairs(path: Any, tensors: int, where: str) -> Pairs:
    if not isinstance(path, list) or len(path) != tensors - 1:
        raise BadInput(f"{where}: ssa_path should list {tensors - 1} pairs; write the file with save_tree")
    waiting = set(range(tensors))
    for result, pair in enumerate(path, tensors):
        if not (isinstance(pair, list) and list(map(type, pair)) == [int, int] and len(waiting & set(pair)) == 2):
            raise BadInput(f"{where}: {pair!r} in ssa_path is not a pair of tensors that are still to be contracted")
        waiting = waiting - set(pair) | {result}
    return tuple(map(tuple, path))
