"""Times what a repeated call of a plan costs, or a sample of its slices."""

import math
import random

import numpy as np

from runners.meters import Meter, team_metrics
from runners.rank import Rank
from workloads.tensor_network.execution.executor import Contracted, Executor
from workloads.tensor_network.execution.packing import pack, travels_by_value
from workloads.tensor_network.network import Network
from workloads.tensor_network.paths.factored import Factored
from workloads.tensor_network.planning.plan import Plan

_SAMPLE_SECONDS = 2.0
_SHORTEST_SECONDS = 0.05  # a shorter run is repeated
_MOST_REPEATS = 200


def sample_slices(plan: Plan, above_seconds: float, seed: int) -> list[int] | None:
    """Returns random slices to time, as many for each group, or None where the plan is to run whole."""
    if plan.seconds <= above_seconds:
        return None
    rounds = max(int(plan.rounds * min(_SAMPLE_SECONDS, above_seconds) / plan.seconds), 1)
    if rounds * plan.groups >= plan.tree.slices:
        return None
    return random.Random(seed).sample(range(plan.tree.slices), rounds * plan.groups)


def time_plan(
    rank: Rank, plan: Plan, network: Network, factored: Factored, slices: list[int] | None
) -> tuple[Contracted, dict]:
    """Runs some `slices` of a plan, or all, on all ranks together. Returns what ran, and the whole job's metrics.

    A whole run does what a repeated call of the library does: the arrays reach the ranks and are loaded, and the parts
    of the result are added up. `peak_memory_bytes` is what all that adds to the fullest device, with the allocation.
    """
    fraction_run = 1.0 if slices is None else len(slices) / plan.groups / plan.rounds
    repeats = min(math.ceil(_SHORTEST_SECONDS / (plan.seconds * fraction_run)), _MOST_REPEATS)
    is_local = len(set(rank.gather(rank.device.host))) == 1
    packed = None
    if rank.size > 1 and rank.index == 0:
        packed = np.ones(sum(array.size for array in network.arrays), complex if plan.is_complex else float)

    def load() -> None:
        if packed is not None:
            pack(network.arrays, packed)
        if rank.size > 1:  # stands for the request of a call and its reply, which pass the controller too
            rank.gather(packed if packed is not None and travels_by_value(packed.nbytes, is_local) else None)
        if not executor.load_arrays(network.arrays, network.exponent):
            executor.load_leaves(factored)

    with Meter(rank) as setup:
        executor = Executor(rank, plan, factored)
        load()
        for _ in range(_warm_up_runs(rank, plan, repeats)):
            executor.run(range(min(plan.groups, plan.tree.slices)))
    waited = 0.0
    with Meter(rank) as meter:
        for _ in range(repeats):
            if slices is None:  # a sample's time is multiplied, and a call loads only once
                load()
            partial = executor.run(slices)
            waited += partial.work.communication_seconds
            contracted = executor.collect(partial)
    before = setup.peak_memory_bytes - setup.added_memory_bytes
    peak_bytes = max(rank.gather(max(setup.peak_memory_bytes, meter.peak_memory_bytes) - before))
    totals = team_metrics(rank, meter) | {"communication_seconds": sum(rank.gather(waited)) / rank.size}
    metrics = {name: total / repeats / fraction_run for name, total in totals.items()}
    return contracted, metrics | {"peak_memory_bytes": peak_bytes}


def _warm_up_runs(rank: Rank, plan: Plan, repeats: int) -> int:
    """Returns how many runs go untimed. On a GPU, the first compiles the kernels and the second captures the graphs."""
    if rank.device.kind == "gpu":
        return 2 if plan.settings.gpu_graphs else 1
    return 1 if repeats > 1 else 0
