"""The small case on which the library checks the GPU engine, the first time that it meets a kind of device."""

from functools import partial

import numpy as np

from runners.rank import Rank
from workloads.errors import WrongAnswer
from workloads.support.device_memory import usable_bytes
from workloads.support.first_use import check_at_first_use
from workloads.tensor_network import KERNEL_VERSION
from workloads.tensor_network.audit import Audit
from workloads.tensor_network.execution.executor import Executor
from workloads.tensor_network.job import Job
from workloads.tensor_network.network import checked
from workloads.tensor_network.planning.machine import H100
from workloads.tensor_network.settings import Settings

# Its steps have batch indices, permuted operands, and sizes that fill some tiles and leave others ragged.
_RAGGED = "abcx,dbe,ecfx,fga->gxd", {"a": 5, "b": 16, "c": 8, "d": 37, "e": 32, "f": 7, "g": 4, "x": 2}
# Powers of two have a kernel of their own, which circuits run. The thin last step takes the loop kernel.
_BINARY = "xab,bcy,ca,xyz->xz", {"a": 64, "b": 64, "c": 64, "x": 4, "y": 2, "z": 2}
_TOLERANCES = {"single": 1e-4, "double": 1e-10}


def check_gpu(rank: Rank, is_complex: bool, precision: str) -> None:
    """Raises WrongAnswer if a small contraction of such numbers differs on the GPU. All ranks call it together."""
    kernel = {"name": "tensor_network", "version": KERNEL_VERSION, "complex": is_complex, "precision": precision}
    check_at_first_use(rank, kernel, partial(_compare, is_complex=is_complex, precision=precision))


def _compare(gpu: Rank, is_complex: bool, precision: str) -> None:
    for equation, sizes in _RAGGED, _BINARY:
        _compare_on(gpu, equation, sizes, is_complex, precision)


def _compare_on(gpu: Rank, equation: str, sizes: dict[str, int], is_complex: bool, precision: str) -> None:
    *inputs, output = equation.replace("->", ",").split(",")
    random, arrays = np.random.default_rng(0), []
    for term in inputs:
        real, imaginary = random.standard_normal((2, *(sizes[index] for index in term)))
        arrays.append(real + 1j * imaginary if is_complex else real)
    network = checked([tuple(term) for term in inputs], tuple(output), arrays)
    # The rates only choose among plans that all give the same value.
    job, memory_bytes = Job.search(network, None, 0.0, H100), usable_bytes(gpu, coarse=True)
    plan = job.plan(Settings(precision=precision), memory_bytes)
    audit = Audit(job, _TOLERANCES[precision], memory_bytes)
    audit.check_engine(gpu, plan)
    executor = Executor(gpu, plan, job.network)
    if not executor.load_arrays(network.arrays, network.exponent):
        raise WrongAnswer("it finds entries out of range in arrays that have none")
    audit.relative_error(gpu, plan, None, executor.collect(executor.run()).value)
