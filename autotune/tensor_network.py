"""The tensor-network contractor: `contract("ab,bc->ac", a, b, **autotune.best("sycamore"))`."""

from workloads.tensor_network.library import contract, network, plan
from workloads.tensor_network.network import Network
from workloads.tensor_network.paths.tree_file import save_tree
from workloads.tensor_network.planning.machine import H100, Machine
from workloads.tensor_network.planning.plan import Plan

__all__ = ["H100", "Machine", "Network", "Plan", "contract", "network", "plan", "save_tree"]
