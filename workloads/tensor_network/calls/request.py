"""What a call asks of its devices, and how they plan it."""

import dataclasses
import functools
import math
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from runners.rank import Rank, SingleRank
from workloads.errors import BadInput, Infeasible
from workloads.support.device_memory import usable_bytes
from workloads.support.first_rank import on_first_rank
from workloads.support.library_calls import Resources, as_current_device
from workloads.support.user_input import read_text
from workloads.tensor_network.job import Job
from workloads.tensor_network.paths.slicing import SlicedTrees
from workloads.tensor_network.paths.tree_file import GivenTree
from workloads.tensor_network.planning.calibration import calibrate
from workloads.tensor_network.planning.machine import Machine
from workloads.tensor_network.planning.plan import Plan
from workloads.tensor_network.planning.plan_file import load_plan
from workloads.tensor_network.planning.planner import fits
from workloads.tensor_network.settings import Settings
from workloads.tensor_network.structure import Structure


@dataclass(frozen=True)
class Options:
    """The checked keywords of a call. `given_plan` is the user's own, which takes the place of the path search."""

    settings: Settings
    resources: Resources
    path_seconds: float
    given_plan: Plan | None = None

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.settings, self.resources, self.path_seconds, self.given_plan))

    @functools.cached_property
    def in_double_precision(self) -> "Options":
        return replace(self, settings=replace(self.settings, precision="double"))


def read_options(path_seconds: float, keywords: dict[str, Any]) -> Options:
    """Checks a call's keywords. `plan` may be a `Plan` or its file, whose settings the others then override."""
    plan = keywords.get("plan", "")
    if isinstance(plan, PathLike) or (isinstance(plan, str) and plan.endswith(".json")):
        plan = saved_plan(Path(plan), read_text(Path(plan)))
    if isinstance(plan, Plan):
        keywords = dataclasses.asdict(plan.settings) | keywords | {"plan": plan.settings.plan}
        return replace(_options(path_seconds, **keywords), given_plan=plan)
    try:
        return _options(path_seconds, **keywords)
    except TypeError:  # a value that cannot be hashed, which the checks will name
        return _options.__wrapped__(path_seconds, **keywords)


@functools.lru_cache(maxsize=16)
def saved_plan(path: Path, content: str) -> Plan:
    """Returns one `Plan` while its file has this `content`, so that calls that name the file make equal requests."""
    return load_plan(path)


@functools.lru_cache(maxsize=64, typed=True)
def _options(path_seconds: float, /, **keywords: Any) -> Options:
    if not isinstance(path_seconds, int | float) or not 0 <= path_seconds < math.inf:
        raise BadInput(f"path_seconds must be a finite number of seconds, 0 or more, not {path_seconds!r}")
    resources = Resources.taken_from(keywords)
    return Options(Settings.of(keywords | {"devices": resources.devices}), resources, float(path_seconds))


@dataclass(frozen=True, eq=False)
class Planned:
    """A job with no leaves, its plan, and the memory of a device that the plan was chosen for."""

    job: Job
    plan: Plan
    memory_bytes: int


class Request(NamedTuple):
    """All that decides a plan and where it runs. Calls with equal requests differ only in their arrays."""

    structure: Structure
    is_complex: bool
    tree: GivenTree | None
    options: Options
    gpu: str | None = None  # the device of the caller's tensors, where the contraction is to run beside them

    def planned(self, rank: Rank, earlier: Planned | None = None) -> Planned:
        """Returns a plan for the memory that is free now: the `earlier` one if it fits. All ranks call it together.

        Raises BadInput if none fits.
        """
        memory_bytes = usable_bytes(rank, self.options.resources.device_memory, coarse=True)
        if earlier and fits(earlier.plan, memory_bytes):
            return replace(earlier, memory_bytes=memory_bytes)
        given = self.options.given_plan
        if earlier:
            return on_first_rank(rank, lambda: self._plan(earlier.job, memory_bytes))
        if given and (given.machine.kind, given.settings.devices) == (rank.device.kind, rank.size):
            machine = given.machine
        else:
            machine = calibrate(rank) if rank.size > 1 else _calibrated_alone(SingleRank(rank.device))
        return on_first_rank(rank, lambda: self.planned_for(machine, memory_bytes))

    def planned_for(self, machine: Machine, memory_bytes: int) -> Planned:
        """Returns the plan for a `machine` with `memory_bytes` on each device. Raises BadInput if none fits."""
        factored, given = self.structure.factored(self.is_complex), self.options.given_plan
        if given is None:
            return self._plan(Job.of_factored(factored, self.tree, self.options.path_seconds, machine), memory_bytes)
        if self.tree:
            raise BadInput("a plan holds its own tree, so give either plan= or tree=")
        if given.tree.graph != factored.graph:
            raise BadInput(
                f"the plan is for another network ({len(given.tree.graph.inputs)} tensors, where this one has "
                f"{len(factored.graph.inputs)}), or for other shapes; save the plan of this contraction from compile"
            )
        job = Job(factored, SlicedTrees([given.tree], keep_order=True), machine)
        wanted = self.options.settings, self.is_complex, machine
        if (given.settings, given.is_complex, given.machine) == wanted and fits(given, memory_bytes):
            return Planned(job, given, memory_bytes)
        return self._plan(job, memory_bytes)

    def _plan(self, job: Job, memory_bytes: int) -> Planned:
        try:
            return Planned(job, job.plan(self.options.settings, memory_bytes), memory_bytes)
        except Infeasible as refusal:
            raise BadInput(str(refusal)) from None


_MACHINES: dict[str, Machine] = {}  # by the kind of device


def _calibrated_alone(rank: Rank) -> Machine:
    if rank.device.kind not in _MACHINES:
        with as_current_device(rank):
            _MACHINES[rank.device.kind] = calibrate(rank)
    return _MACHINES[rank.device.kind]
