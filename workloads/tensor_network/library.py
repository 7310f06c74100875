"""The contractor as a library."""

import functools
import math
import warnings
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from runners.launch.launcher import Launcher
from runners.rank import Rank, single_rank
from workloads.errors import BadInput, Infeasible
from workloads.support.sizes import parse_bytes
from workloads.tensor_network.equation import from_equation
from workloads.tensor_network.execution.executor import Executor
from workloads.tensor_network.job import Job, on_first_rank, usable_memory_bytes
from workloads.tensor_network.network import Network, Scaled, checked
from workloads.tensor_network.paths.tree_file import GivenTree, read_tree
from workloads.tensor_network.planning.calibration import calibrate
from workloads.tensor_network.planning.machine import Machine
from workloads.tensor_network.planning.plan import Plan
from workloads.tensor_network.problem import CONTRACT_KEYS, PATH_SECONDS, RUN_KEYS, read_problem
from workloads.tensor_network.settings import Settings


def network(file: str | PathLike[str] | None = None, **problem: Any) -> Network:
    """The network of a file or a generator, from the keys of a study's [problem] table."""
    if misplaced := [key for key in RUN_KEYS if key in problem]:
        raise BadInput(f"{misplaced[0]} is no part of a network; contract and plan take {', '.join(CONTRACT_KEYS)}")
    table = {key: fspath(v) if isinstance(v, PathLike) else v for key, v in {"file": file, **problem}.items()}
    return read_problem({key: value for key, value in table.items() if value is not None}, Path.cwd()).network


def contract(
    source: str | Network,
    /,
    *arrays: ArrayLike,
    tree: Any = None,
    device: str = "auto",
    launcher: str = "local",
    device_memory: int | str | None = None,
    path_seconds: float = PATH_SECONDS,
    with_exponent: bool = False,
    **parameters: Any,
) -> Any:
    """The einsum of an equation and its arrays, or the value of a network. It takes a winner's parameters as they are.

    `with_exponent` gives (mantissa, exponent), for a value of mantissa × 2^exponent that no float could hold.
    """
    request = _Request(source, arrays, tree, device_memory, path_seconds, parameters)
    value: Scaled = request.on_devices(request.contract, device, launcher)
    if with_exponent:
        unit = value.normalized()
        return unit.mantissa[()], unit.exponent
    if math.isfinite(magnitude := value.log10_magnitude) and abs(magnitude) > 307:
        message = f"the result is about 10^{magnitude:.0f}, beyond a float's range; pass with_exponent=True"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return value.array[()]


def plan(
    source: str | Network,
    /,
    *arrays: ArrayLike,
    tree: Any = None,
    device: str = "auto",
    launcher: str = "local",
    device_memory: int | str | None = None,
    path_seconds: float = PATH_SECONDS,
    machine: Machine | None = None,
    **parameters: Any,
) -> Plan:
    """What `contract` would do. Given a `machine`, it is a projection for that one, and no device is touched."""
    request = _Request(source, arrays, tree, device_memory, path_seconds, parameters)
    if machine is None:
        return request.on_devices(request.plan, device, launcher)
    if request.memory_bytes is None:
        raise BadInput('a plan for another machine needs its memory; add, for example, device_memory="80GB"')
    return request.plan_for(machine, request.memory_bytes)[1]


def content_hash(source: str | Network, /, *arrays: ArrayLike) -> str:
    """The hash by which a study of this contraction is known: the `content_hash` of its workload.

    `source` and `arrays` are those of `contract`. Raises BadInput where `contract` would refuse them.
    """
    return _network_of(source, arrays).content_hash


def _network_of(source: str | Network, arrays: tuple[ArrayLike, ...]) -> Network:
    if isinstance(source, str):
        return from_equation(source, arrays)
    if isinstance(source, Network):
        valid = checked(source.inputs, source.output, arrays or source.arrays)
        return Network(valid.inputs, valid.output, valid.arrays, 0 if arrays else source.exponent)
    raise BadInput(f"give an equation such as 'ab,bc->ac' or a network(...), not a {type(source).__name__}")


class _Request:
    """The checked arguments of a call, which travel to the workers."""

    def __init__(
        self,
        source: str | Network,
        arrays: tuple[ArrayLike, ...],
        tree: Any,
        device_memory: int | str | None,
        path_seconds: float,
        parameters: dict[str, Any],
    ) -> None:
        self.settings = Settings.of(parameters)
        self.network = _network_of(source, arrays)
        self.tree: GivenTree | None = None if tree is None else read_tree(tree, self.network)
        self.memory_bytes = None if device_memory is None else parse_bytes(device_memory)
        if not isinstance(path_seconds, int | float) or not 0 <= path_seconds < math.inf:
            raise BadInput(f"path_seconds must be a finite number of seconds, 0 or more, not {path_seconds!r}")
        self.path_seconds: float = float(path_seconds)

    def on_devices(self, function: Any, device: str, launcher: str) -> Any:
        if self.settings.devices == 1 and launcher == "local":
            with threadpool_limits(1, "blas"):  # a device is one core, and tiles are too small to share
                return function(single_rank(device))
        allocation = Launcher(launcher, device)
        with allocation.team(allocation.take(self.settings.devices)) as team:
            return team.run(function, expected=(BadInput, MemoryError))[0]

    def plan_for(self, machine: Machine, memory_bytes: int) -> tuple[Job, Plan]:
        job = Job.search(self.network, self.tree, self.path_seconds, machine)
        try:
            return job, job.plan(self.settings, memory_bytes)
        except Infeasible as refusal:
            raise BadInput(str(refusal)) from None

    def plan(self, rank: Rank) -> Plan:
        return self._planned(rank)[1]

    def contract(self, rank: Rank) -> Scaled | None:
        job, chosen = self._planned(rank)
        executor = Executor(rank, chosen, job.network)
        value = executor.collect(executor.run()).value
        return None if rank.index else value

    def _planned(self, rank: Rank) -> tuple[Job, Plan]:
        machine = calibrate(rank) if rank.size > 1 else _calibrated_alone(rank.device.kind)
        memory_bytes = min(usable_memory_bytes(rank), self.memory_bytes or math.inf)
        return on_first_rank(rank, lambda: self.plan_for(machine, int(memory_bytes)))


@functools.cache
def _calibrated_alone(kind: str) -> Machine:
    return calibrate(single_rank(kind))
