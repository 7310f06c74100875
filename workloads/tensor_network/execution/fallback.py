"""Contracts a network again in a wider range, where underflow may have spoilt its value."""

import contextlib
from dataclasses import replace

import numpy as np

from runners.rank import Rank
from workloads.errors import BadInput, Infeasible
from workloads.support.first_rank import on_first_rank
from workloads.tensor_network import reference
from workloads.tensor_network.execution.executor import Contracted, execute
from workloads.tensor_network.job import Job
from workloads.tensor_network.paths.tree import Tree
from workloads.tensor_network.planning.plan import Plan
from workloads.tensor_network.scaling import Extended, Scaled

MAX_EXTENDED_WORK = 2**35  # elements written, with each step and its multiply-adds counted as below
_ELEMENTS_PER_STEP = 4096
_MULTIPLY_ADDS_PER_ELEMENT = 64
_SLICE_BYTES = 2**26  # as doubles; extended range and its temporaries take about ten times that


def trusted_value(rank: Rank, job: Job, plan: Plan, contracted: Contracted, memory_bytes: int) -> Scaled | Extended:
    """Returns the value of a `plan` whose slices gave `contracted`. All ranks call it together, and all get the value.

    Single precision that may have underflowed is repeated in double, and double in extended range on the host.
    Raises BadInput where that would take too long.
    """
    if contracted.may_have_underflowed and plan.settings.precision == "single":
        with contextlib.suppress(Infeasible):
            double = on_first_rank(rank, lambda: job.plan(replace(plan.settings, precision="double"), memory_bytes))
            contracted = execute(rank, double, job.network)
    if not contracted.may_have_underflowed:
        return contracted.value
    tree = on_first_rank(rank, lambda: _affordable_tree(job, plan, memory_bytes))
    network = job.network
    leaves = [leaf.exact_mantissa or Extended.of(leaf.mantissa) for leaf in network.leaves]
    zeros = Extended.of(np.zeros(network.shape, complex if network.is_complex else float))
    parts = rank.gather(reference.contract(tree, leaves, zeros, range(rank.index, tree.slices, rank.size)))
    total = sum(parts[1:], start=parts[0])
    return Extended.of(total.mantissa, total.exponent + network.exponent).reshape(network.shape)


def _affordable_tree(job: Job, plan: Plan, memory_bytes: int) -> Tree:
    try:
        tree = job.narrow_plan(plan.tree, _SLICE_BYTES, memory_bytes).tree
    except Infeasible:  # only single precision, or only a group of devices, holds the inputs
        tree = plan.tree
    written = sum(tree.elements[len(tree.graph.inputs) :]) + _ELEMENTS_PER_STEP * len(tree.pairs)
    work = tree.slices * written + tree.multiply_adds // _MULTIPLY_ADDS_PER_ELEMENT
    if work > MAX_EXTENDED_WORK:
        raise BadInput(
            "the value cannot be represented reliably: a tensor's entries lie too far apart for the range of double "
            f"precision, and the network is {work / MAX_EXTENDED_WORK:.3g} times too large to contract in extended "
            "range; rescale the arrays or weights, or fix the indices that make them so uneven"
        )
    return tree
