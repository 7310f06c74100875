"""Measures the cost model's rates, with the kernels and the collectives that a plan will use."""

import math
import time
from collections.abc import Callable

import numpy as np

from runners.meters import synchronize
from runners.rank import Rank
from workloads.tensor_network.engines.choice import make_engine
from workloads.tensor_network.engines.interface import ProductCall
from workloads.tensor_network.paths.tree import Graph
from workloads.tensor_network.planning.layout import arrange
from workloads.tensor_network.planning.machine import Machine
from workloads.tensor_network.planning.shards import strides_of
from workloads.tensor_network.settings import Settings

# The log₂ of m, n and k in a step that arithmetic limits, and in one that memory limits.
_COMPUTE_BOUND = {"cpu": (10, 7, 7), "gpu": (13, 11, 11)}
_MEMORY_BOUND = {"cpu": (18, 2, 2), "gpu": (22, 2, 2)}
_MESSAGE_BYTES = {"cpu": 2**22, "gpu": 2**27}
_REPEATS = 3
_TINY_STEPS = 50
_WARMING_ELEMENTS = 2**14
_MOST_UNDER_WAY = 4  # exchanges: two pieces of each operand


def calibrate(rank: Rank) -> Machine:
    """Returns the measured rates, in about half a second. All ranks measure at once, and get the same answer."""
    kind = rank.device.kind
    step = _product_seconds(rank, "double", (1, 1, 1), _TINY_STEPS)
    single, double = (
        8 * 2 ** sum(_COMPUTE_BOUND[kind]) / _product_seconds(rank, p, _COMPUTE_BOUND[kind])
        for p in ("single", "double")
    )
    m, n, k = _MEMORY_BOUND[kind]
    thin = _product_seconds(rank, "double", (m, n, k))
    memory = 16 * (2 ** (m + k) + 2 ** (m + n)) / max(thin - 8 * 2 ** (m + n + k) / double, thin / 2)
    hosts = rank.gather(rank.device.host)
    link, network, latency = _link_rates(rank, hosts) if rank.size > 1 else (memory, memory, 0.0)
    return Machine(rank.device.model, kind, single, double, memory, step, link, network, latency, hosts.count(hosts[0]))


def warm_up(rank: Rank) -> None:
    """Loads the kernels, and has BLAS and the collectives make their buffers, before any time or memory is measured."""
    for precision in ("single", "double"):
        _product_seconds(rank, precision, (9, 7, 7))
    if rank.size > 1:
        import torch

        _link_rates(rank, rank.gather(rank.device.host))
        counts = [_WARMING_ELEMENTS] * rank.size
        for dtype in (torch.complex64, torch.complex128):
            whole = rank.collectives.all_reduce(torch.zeros(sum(counts), dtype=dtype, device=rank.torch_device))
            rank.collectives.all_gather(rank.collectives.reduce_scatter(whole, counts), counts)
        # MPICH adds 2 MB of requests the first time that more than a few are under way.
        for pending in [rank.collectives.start_all_to_all(whole, counts, counts) for _ in range(_MOST_UNDER_WAY)]:
            pending.wait()


def _product_seconds(rank: Rank, precision: str, shape: tuple[int, int, int], repeats: int = 1) -> float:
    """Times one complex product whose summed modes lie scattered through A, as they do in a circuit."""
    m, n, k = shape
    graph = Graph((), (), (2,) * (m + n + k))
    rows, columns, summed = range(m), range(m, m + n), range(m + n, m + n + k)
    a = sorted([*rows, *summed], key=lambda mode: mode / m if mode < m else (mode - m - n) / k)
    strides = strides_of(graph, tuple(a)), strides_of(graph, (*summed, *columns))
    _, product = arrange(graph, *strides, frozenset([*rows, *columns]), sorted)
    b_at, c_at = 2 ** (m + k), 2 ** (m + k) + 2 ** (k + n)
    settings = Settings(precision=precision)
    engine = make_engine(rank, c_at + 2 ** (m + n), 3, True, settings)
    engine.write(0, np.broadcast_to(np.complex64(0.5 + 0.25j), c_at))  # a real array would leave huge pages behind
    return (
        _best_seconds(rank, engine.compile([ProductCall(product, (0, 1, 2), np.array([[0, b_at, c_at, 0]]))] * repeats))
        / repeats
    )


def _link_rates(rank: Rank, hosts: list[str]) -> tuple[float, float, float]:
    """Returns the bytes per second inside a node and between nodes, and the seconds of an empty collective."""
    import torch

    collectives, total = rank.collectives, _MESSAGE_BYTES[rank.device.kind]
    send, receive = torch.zeros((2, total), dtype=torch.uint8, device=rank.torch_device)
    word = torch.zeros(1, dtype=torch.int32, device=rank.torch_device)
    latency = _best_seconds(rank, lambda: [collectives.all_reduce(word, "max") for _ in range(8)]) / 8

    def rate(near: bool) -> float:
        peers = [at != rank.index and (host == rank.device.host) == near for at, host in enumerate(hosts)]
        most = max(rank.gather(sum(peers)))
        if not most:
            return 0.0
        counts = [total // most if is_peer else 0 for is_peer in peers]
        size = sum(counts)
        seconds = _best_seconds(rank, lambda: collectives.all_to_all(send[:size], counts, counts, receive[:size]))
        return total / max(seconds - latency, seconds / 2)

    link, network = rate(True), rate(False)
    return link or network, network or link, latency


def _best_seconds(rank: Rank, work: Callable[[], object]) -> float:
    """Returns the slowest rank's best time. The first run, which may compile, is never the best."""
    best = math.inf
    for _ in range(_REPEATS + 1):
        rank.gather(None)
        start = time.perf_counter()
        work()
        synchronize(rank)
        best = min(best, time.perf_counter() - start)
    return max(rank.gather(best))
