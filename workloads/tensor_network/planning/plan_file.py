"""Reads a plan that `Plan.save` has written."""

from os import PathLike
from pathlib import Path
from typing import Any

from workloads.errors import BadInput
from workloads.tensor_network.inputs.network_file import read_json
from workloads.tensor_network.paths.tree import Graph, Tree, checked_pairs
from workloads.tensor_network.planning.distribution import StepModel
from workloads.tensor_network.planning.machine import Machine
from workloads.tensor_network.planning.plan import Plan
from workloads.tensor_network.planning.planner import plan_tree
from workloads.tensor_network.settings import Settings


def load_plan(path: str | PathLike[str]) -> Plan:
    """Reads a saved plan, for `plan=` in `compile` and `contract`. No path is searched and no device is touched.

    The steps are derived again from the file's tree, settings and rates, so no address in memory comes from a file.

    Args:
        path: The JSON file from `Plan.save`.

    Returns:
        The plan, with its tree and settings.

    Raises:
        BadInput: The file cannot be read, or is not such a plan.
    """
    content = read_json(Path(path), "tree", "settings", "machine", "group_size", "steps")
    try:
        tree, settings = _tree(content["tree"]), Settings.of(content["settings"])
        group_size = content["group_size"]
        if type(group_size) is not int or group_size not in settings.group_sizes:
            raise ValueError(f"group_size = {group_size!r} does not suit its settings")
        if "is_complex" not in content:  # a plan of the first release says neither
            content |= {"is_complex": _counts_complex_flops(content), "memory_bytes": 2 * content["peak_memory_bytes"]}
        machine, memory_bytes = Machine(**content["machine"]), int(content["memory_bytes"])
        return plan_tree(StepModel(tree, bool(content["is_complex"]), group_size, settings, machine, memory_bytes))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = error if isinstance(error, ValueError) else repr(error)
        raise BadInput(f"{path} is a damaged plan ({cause}); write it again with Plan.save") from None


def _tree(content: dict[str, Any]) -> Tree:
    inputs, output, sizes = (content["graph"][key] for key in ("inputs", "output", "sizes"))
    graph, sliced = Graph(tuple(map(tuple, inputs)), tuple(output), tuple(sizes)), tuple(content["sliced"])
    if not all(type(size) is int and size > 1 for size in sizes):
        raise ValueError("a mode's size is not a whole number above 1")
    for modes in (*graph.inputs, graph.output, sliced):
        if len(set(modes)) < len(modes) or not all(type(mode) is int and 0 <= mode < len(sizes) for mode in modes):
            raise ValueError(f"{list(modes)} are not distinct modes of its network")
    return Tree(graph, checked_pairs(content["pairs"], len(inputs)), sliced)


def _counts_complex_flops(content: dict[str, Any]) -> bool:
    slices, groups = content["slices"], content["devices"] // content["group_size"]
    counts = (step["multiply_adds"] * (min(groups, slices) if step["once"] else slices) for step in content["steps"])
    return content["flops"] > 2 * sum(counts)
