"""The tensor-network contractor: `contract("ab,bc->ac", a, b, tuned="sycamore")`."""

import math
from collections.abc import Mapping
from typing import Any

from autotune.winners.tuned import with_tuned
from workloads.tensor_network import library
from workloads.tensor_network.calls.contraction import Contraction
from workloads.tensor_network.library import clear_cache, network
from workloads.tensor_network.network import Network
from workloads.tensor_network.paths.tree_file import save_tree
from workloads.tensor_network.planning.machine import H100, Machine
from workloads.tensor_network.planning.plan import Plan
from workloads.tensor_network.planning.plan_file import load_plan

__all__ = [
    "H100",
    "Contraction",
    "Machine",
    "Network",
    "Plan",
    "amplitudes",
    "clear_cache",
    "compile",
    "contract",
    "expectation",
    "load_plan",
    "network",
    "plan",
    "probabilities",
    "save_tree",
]


def _with_whole_groups(keywords: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A tuned `group_size` divided the devices of its study, and must divide those of this call."""
    if keywords.get("group_size") and "group_size" not in given:
        return keywords | {"group_size": math.gcd(keywords["group_size"], int(keywords.get("devices", 1)))}
    return keywords


contract = with_tuned(library.contract, "tensor_network", library.content_hash, _with_whole_groups)
compile = with_tuned(library.compile, "tensor_network", library.content_hash, _with_whole_groups)
plan = with_tuned(library.plan, "tensor_network", library.content_hash, _with_whole_groups)
amplitudes = with_tuned(library.amplitudes, "tensor_network", library.bitstrings_hash, _with_whole_groups)
probabilities = with_tuned(library.probabilities, "tensor_network", library.bitstrings_hash, _with_whole_groups)
expectation = with_tuned(library.expectation, "tensor_network", library.observable_hash, _with_whole_groups)
