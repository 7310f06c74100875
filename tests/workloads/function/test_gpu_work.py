"""Functions that queue work on a GPU, with stand-ins for the libraries and a clock that only their work moves."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from runners import meters
from runners.rank import single_rank
from tests.runners.conftest import fake_vendors, nvidia_node  # noqa: F401
from workloads.errors import WrongAnswer
from workloads.function.adapter import FunctionWorkload


class Queue:
    def __init__(self):
        self.now = self.queued = 0.0

    def launch(self, seconds):
        self.queued += seconds

    def wait(self, *_):
        self.now, self.queued = self.now + self.queued, 0.0


def stand_in(library, queue):
    def no_op(*_):
        return 0

    if library == "torch":
        memory = dict.fromkeys(("empty_cache", "reset_peak_memory_stats", "max_memory_reserved"), no_op)
        return SimpleNamespace(cuda=SimpleNamespace(is_initialized=lambda: True, synchronize=queue.wait, **memory))
    if library == "cupy":
        runtime = SimpleNamespace(deviceSynchronize=queue.wait)
        return SimpleNamespace(cuda=SimpleNamespace(is_available=lambda: True, runtime=runtime), ndarray=CupyArray)
    if library == "jax":
        return SimpleNamespace(block_until_ready=lambda tree: tree and queue.wait(), Array=JaxArray)
    return SimpleNamespace(is_available=lambda: True, synchronize=queue.wait)


class DeviceArray:
    def __init__(self, values):
        self.values, self.dtype = np.array(values), np.dtype(float)


class CupyArray(DeviceArray):
    def get(self):
        return self.values.copy()

    def copy(self):
        return CupyArray(self.values)

    def __setitem__(self, index, other):
        self.values[index] = other.values


class NumbaArray(DeviceArray):
    def copy_to_host(self):
        return self.values.copy()

    def copy_to_device(self, values):
        self.values[...] = values


class JaxArray(DeviceArray):
    def __array__(self, dtype=None, copy=None):
        return self.values

    def copy(self):
        return JaxArray(self.values)


@pytest.mark.parametrize("device", ["gpu", "cpu"])
@pytest.mark.parametrize("library", ["torch", "cupy", "jax", "numba.cuda"])
def test_a_call_is_timed_to_the_end_of_its_own_work(nvidia_node, monkeypatch, library, device):  # noqa: F811
    nvidia_node({"watts": 100})
    queue, rank = Queue(), single_rank(device)
    monkeypatch.setattr(meters, "time", SimpleNamespace(perf_counter=lambda: queue.now))
    monkeypatch.setattr(meters, "gpu_of", lambda device: SimpleNamespace(joules=lambda: 100 * queue.now))

    def kernel(x):
        monkeypatch.setitem(sys.modules, library, stand_in(library, queue))  # the function is the first to load it
        queue.launch(2)
        return "a future"

    workload = FunctionWorkload(kernel, {}, Path(), {"setup": lambda: queue.launch(50) or 1})
    metrics = workload.measure(rank, {}, None, None).metrics
    assert (metrics["seconds"], metrics.get("joules")) == (2, 200 if device == "gpu" else None)


@pytest.mark.parametrize(("library", "kind"), [("cupy", CupyArray), ("jax", JaxArray), ("numba.cuda", NumbaArray)])
def test_device_arrays_are_put_back_and_compared(monkeypatch, library, kind):
    monkeypatch.setitem(sys.modules, library, stand_in(library, Queue()))

    def scale(x, factor):
        x.values *= factor
        return x

    table = {"setup": lambda: kind([1.0, 2.0]), "reference": lambda: [2, 4]}
    workload = FunctionWorkload(scale, {}, Path(), table)
    workload.measure(single_rank("cpu"), {"factor": 2}, None, None)
    with pytest.raises(WrongAnswer, match=r"is 3\.0 where the reference has 2"):
        workload.measure(single_rank("cpu"), {"factor": 3}, None, None)
