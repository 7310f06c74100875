"""A user's own cotengra tree: saving it, reading it, and matching it to a network."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from workloads.errors import BadInput
from workloads.tensor_network.inputs.network_file import read_json, read_terms
from workloads.tensor_network.inputs.other_networks import is_cotengra_tree
from workloads.tensor_network.network import Term
from workloads.tensor_network.paths.factored import Factored
from workloads.tensor_network.paths.tree import Pairs, Tree, checked_pairs


class Terms(Protocol):
    """The indices of a network or of its structure."""

    @property
    def inputs(self) -> Sequence[Term]: ...

    @property
    def output(self) -> Term: ...


@dataclass(frozen=True)
class GivenTree:
    """A user's tree: its steps, and the network's indices that it slices."""

    pairs: Pairs
    sliced: tuple[Hashable, ...]

    def over(self, factored: Factored) -> Tree:
        """Returns the same tree over the network's modes. A lone tensor is paired with the 1 that `factor` adds."""
        sliced = tuple(mode for index in self.sliced for mode in factored.modes.get(index, ()))
        return Tree(factored.graph, self.pairs or ((0, 1),), sliced)


def save_tree(tree: Any, path: str | PathLike[str]) -> None:
    """Writes a contraction tree as JSON, for the `tree` key of a study or of `contract`.

    The file is also a JSON network, so a study may name it as its `file` too.

    Args:
        tree: A `cotengra.ContractionTree`. Its sliced indices are saved with it.
        path: The file to write. An existing one is replaced.

    Raises:
        ValueError: `tree` is not a contraction tree, or it projects an index onto one value.
        OSError: The file cannot be written.
    """
    Path(path).write_text(json.dumps(_content(tree), ensure_ascii=False), encoding="utf-8")


def read_tree(source: Any, network: Terms) -> GivenTree:
    """Matches a user's tree to a network, whose indices may have other names.

    Args:
        source: A `cotengra.ContractionTree`, or the path of a file from `save_tree`.
        network: The network to contract. Its tensors are in the tree's order.

    Returns:
        The tree's steps, and its sliced indices under the network's names.

    Raises:
        BadInput: The tree is malformed, or is for another network.
    """
    if isinstance(source, str | PathLike):
        where, content = str(source), read_json(Path(source), "inputs", "output", "ssa_path")
    else:
        where, content = "the tree", _content(source)
    inputs = read_terms(content["inputs"], f"{where}: inputs")
    output, sliced = read_terms([content["output"], content.get("sliced", [])], f"{where}: output and sliced")
    renamed = _renaming([*inputs, output], [*network.inputs, network.output])
    if renamed is None:
        raise BadInput(
            f"{where} is for another network ({len(inputs)} tensors, where this one has {len(network.inputs)}); "
            "make it from the inputs, output and size_dict of autotune.tensor_network.network(...)"
        )
    if unknown := [index for index in sliced if index not in renamed]:
        raise BadInput(f"{where} slices {unknown[0]!r}, which is not an index of the network")
    try:
        pairs = checked_pairs(content["ssa_path"], len(inputs))
    except ValueError as error:
        raise BadInput(f"{where}: {error}") from None
    return GivenTree(pairs, tuple(dict.fromkeys(renamed[index] for index in sliced)))


def _renaming(theirs: Sequence[Term], ours: Sequence[Term]) -> dict[Hashable, Hashable] | None:
    """Returns the one-to-one renaming of indices that turns their terms into ours, or None if there is none."""
    if [len(term) for term in theirs] != [len(term) for term in ours]:
        return None
    matches = set(zip(chain.from_iterable(theirs), chain.from_iterable(ours), strict=True))
    renamed = dict(matches)
    return renamed if len(matches) == len(renamed) == len(set(renamed.values())) else None


def _content(tree: Any) -> dict[str, Any]:
    if not is_cotengra_tree(tree):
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
