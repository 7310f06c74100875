"""A network with its path and its machine's rates: all that plans are made from, the same on every rank."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Self

from workloads.errors import BadInput, Infeasible
from workloads.tensor_network.network import Network
from workloads.tensor_network.paths.cache import as_json, from_json
from workloads.tensor_network.paths.factored import Factored, factor
from workloads.tensor_network.paths.search import find_trees
from workloads.tensor_network.paths.slicing import SlicedTrees
from workloads.tensor_network.paths.tree import Tree
from workloads.tensor_network.paths.tree_file import GivenTree
from workloads.tensor_network.planning.machine import Machine
from workloads.tensor_network.planning.plan import Plan
from workloads.tensor_network.planning.planner import make_plan
from workloads.tensor_network.settings import Settings


@dataclass(frozen=True, eq=False)
class Job:
    """A network, its candidate trees at each width, and the rates of the machine that will run it."""

    network: Factored
    sliced_trees: SlicedTrees
    machine: Machine

    @classmethod
    def search(cls, network: Network, given: GivenTree | None, path_seconds: float, machine: Machine) -> Self:
        """Makes the job of `network`, on the `given` tree or else on those found within `path_seconds`."""
        return cls.of_factored(factor(network), given, path_seconds, machine)

    @classmethod
    def of_factored(cls, factored: Factored, given: GivenTree | None, path_seconds: float, machine: Machine) -> Self:
        """Makes the job as `search` does, for a network that is factored already, and may have no leaves yet."""
        trees = [given.over(factored)] if given else find_trees(factored.graph, path_seconds)
        return cls(factored, SlicedTrees(trees, keep_order=given is not None), machine)

    def to_bytes(self) -> bytes:
        """Returns the trees and the rates, which another search and calibration would not give again."""
        content = {"trees": as_json(self.sliced_trees.starts), "machine": asdict(self.machine)}
        return json.dumps({"graph": self.network.graph.fingerprint, **content}).encode()

    @classmethod
    def restore(cls, network: Network, given: GivenTree | None, saved: bytes) -> Self:
        """Remakes a job from what `to_bytes` gave. Raises BadInput if that belongs to another network."""
        content, factored = json.loads(saved), factor(network)
        if content["graph"] != factored.graph.fingerprint:
            raise BadInput("the study's path is for another network than the problem gives now; run it with --fresh")
        trees = from_json(content["trees"], factored.graph)
        return cls(factored, SlicedTrees(trees, keep_order=given is not None), Machine(**content["machine"]))

    def plan(self, settings: Settings, memory_bytes: int) -> Plan:
        """Returns the plan that is predicted to be fastest within `memory_bytes` a device, or raises Infeasible."""
        return make_plan(self.sliced_trees, self.network.is_complex, settings, self.machine, memory_bytes)

    def narrow_plan(self, tree: Tree, slice_bytes: int, memory_bytes: int) -> Plan:
        """Plans `tree` for one device in double precision, sliced until it needs about `slice_bytes` beside its inputs.

        Where that would take too many slices, it may use all `memory_bytes`. Raises Infeasible if those are too few.
        """
        job, settings = replace(self, sliced_trees=SlicedTrees([tree], keep_order=True)), Settings()
        inputs_bytes = settings.element_bytes(self.network.is_complex) * sum(map(tree.graph.size, tree.graph.inputs))
        try:
            return job.plan(settings, min(2 * inputs_bytes + slice_bytes, memory_bytes))
        except Infeasible:
            return job.plan(settings, memory_bytes)
