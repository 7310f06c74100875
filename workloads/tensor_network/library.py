"""The contractor as a library."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from runners.rank import Rank, single_rank
from workloads.errors import BadInput, Infeasible
from workloads.support.device_memory import usable_bytes
from workloads.support.library_calls import Resources, with_keywords_help
from workloads.tensor_network.execution.executor import execute
from workloads.tensor_network.execution.fallback import trusted_value
from workloads.tensor_network.first_use import check_gpu
from workloads.tensor_network.inputs.equation import Einsum, read_einsum
from workloads.tensor_network.job import Job, on_first_rank
from workloads.tensor_network.network import Network, checked
from workloads.tensor_network.paths.tree_file import GivenTree, read_tree
from workloads.tensor_network.planning.calibration import calibrate
from workloads.tensor_network.planning.machine import Machine
from workloads.tensor_network.planning.plan import Plan
from workloads.tensor_network.problem import CONTRACT_KEYS, PATH_SECONDS, RUN_KEYS, read_problem
from workloads.tensor_network.result_types import as_floats, as_integers, as_mantissa_and_exponent
from workloads.tensor_network.scaling import Extended, Scaled
from workloads.tensor_network.settings import Settings


def network(file: str | PathLike[str] | None = None, **problem: Any) -> Network:
    """Builds the network of a file or a generator.

    Args:
        file: A circuit, an error model, a CNF formula or a JSON network. Leave it out for a `generator`.
        **problem: The other keys of a study's [problem] table, such as `generator`, `rows` or `bitstring`.

    Returns:
        The network, simplified unless it comes from a JSON file.

    Raises:
        BadInput: The file cannot be read, or a key is unknown, out of range or has no effect on this source.
    """
    if misplaced := [key for key in RUN_KEYS if key in problem]:
        raise BadInput(f"{misplaced[0]} is no part of a network; contract and plan take {', '.join(CONTRACT_KEYS)}")
    table = {key: fspath(v) if isinstance(v, PathLike) else v for key, v in {"file": file, **problem}.items()}
    return read_problem({key: value for key, value in table.items() if value is not None}, Path.cwd()).network


@with_keywords_help(Settings)
def contract(
    source: str | Network | ArrayLike,
    /,
    *arrays: Any,
    tree: Any = None,
    path_seconds: float = PATH_SECONDS,
    with_exponent: bool = False,
    **keywords: Any,
) -> Any:
    """Contracts a network, or evaluates the arguments of `numpy.einsum`.

    Args:
        source: A `Network`, an equation such as "ab,bc->ac", or the first array of NumPy's interleaved form.
        *arrays: The rest of einsum's arguments, or arrays that replace those of the network. They may be torch
            tensors, whose gradients are not followed.
        tree: A cotengra tree or the path of a saved one, to use in place of a searched path.
        path_seconds: The most CPU time for the path search.
        with_exponent: Whether to return (mantissa, exponent), for a value that no float could hold.
        {keywords}

    Returns:
        A NumPy array or scalar: of the type that `numpy.einsum` gives, or in double precision for a network. With
        `with_exponent`, a mantissa in double precision and an integer, for the value mantissa × 2^exponent.

    Raises:
        BadInput: The arguments do not fit together or in memory, or the result cannot be represented.
        LaunchError: A device is missing, or the workers cannot be started.
        WrongAnswer: The GPU engine differs from the CPU engine in its first check on this kind of GPU.

    Warns:
        RuntimeWarning: The result is beyond the range of its floating-point type.
    """
    call = _read_call(source, arrays)
    request = _Request.checked(call.network, tree, path_seconds, keywords)
    if not all(operand.size for operand in call.operands):
        return (np.zeros(call.shape)[()], 0) if with_exponent else np.zeros(call.shape, call.dtype)[()]
    if call.dtype.kind in "biu" and not with_exponent:
        exact = replace(request, settings=replace(request.settings, precision="double"))
        return as_integers(call, lambda each: replace(exact, network=each).run(_Request.value))[()]
    value = request.run(_Request.value)
    return as_mantissa_and_exponent(value) if with_exponent else as_floats(value, call.dtype)[()]


def plan(
    source: str | Network | ArrayLike,
    /,
    *arrays: Any,
    tree: Any = None,
    path_seconds: float = PATH_SECONDS,
    machine: Machine | None = None,
    **keywords: Any,
) -> Plan:
    """Plans a contraction without running it.

    Args:
        source, *arrays, tree, path_seconds, device, devices, launcher, device_memory, **keywords: As for `contract`.
        machine: The rates of another machine, such as `H100`, to project the plan for. No device is then touched,
            and `device_memory` is needed.

    Returns:
        The plan that `contract` would run, with its predicted time, operations, traffic and memory.

    Raises:
        BadInput: The arguments do not fit together, or no plan fits in memory.
        LaunchError: A device is missing, or the workers cannot be started.
    """
    request = _Request.checked(_read_call(source, arrays).network, tree, path_seconds, keywords)
    if machine is None:
        return request.run(_Request.plan)
    if request.resources.device_memory is None:
        raise BadInput('a plan for another machine needs its memory; add, for example, device_memory="80GB"')
    return request.plan_for(machine, request.resources.device_memory)[1]


def content_hash(source: str | Network | ArrayLike, /, *arrays: Any) -> str:
    """Returns the hash by which a study of this contraction is known: the `content_hash` of its workload.

    `source` and `arrays` are those of `contract`. Raises BadInput where `contract` would refuse them.
    """
    return _read_call(source, arrays).network.content_hash


def _read_call(source: str | Network | ArrayLike, arrays: tuple[Any, ...]) -> Einsum:
    if not isinstance(source, Network):
        return read_einsum((source, *arrays))
    valid = checked(source.inputs, source.output, arrays or source.arrays)
    sizes = valid.size_dict
    shape, dtype = tuple(sizes[index] for index in valid.output), np.dtype(complex if valid.is_complex else float)
    return Einsum(replace(valid, exponent=0 if arrays else source.exponent), valid.arrays, shape, dtype)


@dataclass(frozen=True, eq=False)
class _Request:
    """The checked arguments of a call, which travel to the workers."""

    network: Network
    settings: Settings
    tree: GivenTree | None
    resources: Resources
    path_seconds: float

    @classmethod
    def checked(cls, network: Network, tree: Any, path_seconds: float, keywords: dict[str, Any]) -> "_Request":
        if not isinstance(path_seconds, int | float) or not 0 <= path_seconds < math.inf:
            raise BadInput(f"path_seconds must be a finite number of seconds, 0 or more, not {path_seconds!r}")
        given_tree = None if tree is None else read_tree(tree, network)
        resources = Resources.taken_from(keywords)
        settings = Settings.of(keywords | {"devices": resources.devices})
        return cls(network, settings, given_tree, resources, float(path_seconds))

    def run(self, method: Callable[["_Request", Rank], Any]) -> Any:
        """Calls one of this class's methods on every device, and returns the result of the first."""
        with threadpool_limits(1, "blas"):  # a device is one core, and tiles are too small to share
            return self.resources.run(functools.partial(method, self))

    def plan_for(self, machine: Machine, memory_bytes: int) -> tuple[Job, Plan]:
        job = Job.search(self.network, self.tree, self.path_seconds, machine)
        try:
            return job, job.plan(self.settings, memory_bytes)
        except Infeasible as refusal:
            raise BadInput(str(refusal)) from None

    def plan(self, rank: Rank) -> Plan:
        return self._planned(rank)[1]

    def value(self, rank: Rank) -> Scaled | Extended | None:
        check_gpu(rank, self.network.is_complex, self.settings.precision)
        job, chosen, memory_bytes = self._planned(rank)
        value = trusted_value(rank, job, chosen, execute(rank, chosen, job.network), memory_bytes)
        return None if rank.index else value

    def _planned(self, rank: Rank) -> tuple[Job, Plan, int]:
        machine = calibrate(rank) if rank.size > 1 else _calibrated_alone(rank.device.kind)
        memory_bytes = usable_bytes(rank, self.resources.device_memory, coarse=True)
        return *on_first_rank(rank, lambda: self.plan_for(machine, memory_bytes)), memory_bytes


@functools.cache
def _calibrated_alone(kind: str) -> Machine:
    return calibrate(single_rank(kind))
