"""Plans on one rank and on teams, against numpy.einsum."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runners.launch.launcher import Launcher
from runners.rank import single_rank
from tests.workloads.tensor_network.cases import (
    MACHINE,
    assert_plan_gives,
    numpy_value,
    random_network,
    random_plan,
    reference_values,
    state_vector,
)
from workloads.support.first_rank import on_first_rank
from workloads.tensor_network import reference
from workloads.tensor_network.execution.executor import Executor
from workloads.tensor_network.inputs.qsim import sycamore_like
from workloads.tensor_network.job import Job
from workloads.tensor_network.library import network as read_network
from workloads.tensor_network.network import checked
from workloads.tensor_network.paths.factored import factor
from workloads.tensor_network.paths.search import find_trees
from workloads.tensor_network.paths.slicing import SlicedTrees
from workloads.tensor_network.settings import Settings
from workloads.tensor_network.simplify import simplify

seeds = st.integers(0, 10**6)


@settings(max_examples=150)
@given(seeds, st.sampled_from(Settings.allowed["precision"].values), st.sampled_from(Settings.allowed["layout"].values))
def test_any_network_on_any_tree(seed, precision, layout):
    network = random_network(seed, tensors=1 + seed % 7)
    assert_plan_gives(numpy_value(network), *random_plan(network, seed, Settings(precision=precision, layout=layout)))


@given(seeds)
def test_the_specification_is_einsum(seed):
    network = random_network(seed)
    factored, plan = random_plan(network, seed, Settings())
    leaves, zeros = [leaf.mantissa for leaf in factored.leaves], np.zeros(factored.shape, complex)
    value = reference.contract(plan.tree, leaves, zeros, range(plan.tree.slices)) * 2.0**factored.exponent
    np.testing.assert_allclose(value, numpy_value(network).reshape(-1), atol=1e-9)


@settings(max_examples=150)
@given(seeds)
def test_simplifying_keeps_the_value(seed):
    network, rng = random_network(seed, sizes=(1, 2, 2, 3), rank=3), np.random.default_rng(seed)
    sparse = [
        np.eye(len(a)) if a.ndim == 2 and len(a) == len(a.T) else a * (rng.random(a.shape) < 0.8)
        for a in network.arrays
    ]
    network = checked(network.inputs, network.output, sparse)
    np.testing.assert_allclose(numpy_value(simplify(network)), numpy_value(network), atol=1e-9)


@pytest.mark.parametrize("precision", Settings.allowed["precision"].values)
@pytest.mark.parametrize("entry", [1e-30, 1e30])
def test_the_exponent_carries_what_no_float_holds(precision, entry):
    ring = checked([(at, (at + 1) % 60) for at in range(60)], (), [np.full((3, 3), entry)] * 60)
    factored = factor(ring)  # not simplified, which would leave the kernels nothing to do
    job = Job(factored, SlicedTrees(find_trees(factored.graph, 0.0)), MACHINE)
    executor = Executor(single_rank("cpu"), job.plan(Settings(precision=precision), 2**30), job.network)
    assert executor.collect(executor.run()).value.log10_magnitude == pytest.approx(60 * np.log10(3 * entry), abs=1e-4)


def run_random_plans(rank, numbers):
    """Gives the collectives that the plans used."""
    used = Counter()
    for seed in numbers:
        network = random_network(seed, tensors=5, indices=9, sizes=(1, 2, 2, 3, 4, 4), rank=6)
        chosen = Settings(rank.size, distribute_from_bytes=64, overlap_chunks=1 + seed % 5)
        chosen = replace(chosen, precision=Settings.allowed["precision"].values[seed % 3 > 0])
        group_size = 2 if rank.size == 4 and seed % 4 == 0 else rank.size
        factored, plan = random_plan(network, seed, chosen, group_size)
        assert_plan_gives(numpy_value(network), factored, plan, rank)
        used.update(name for step in plan.steps for name in (*step.choice.fetches, step.choice.finish) if name)
    return used


@pytest.mark.parametrize("ranks", [3, *(pytest.param(n, marks=pytest.mark.long) for n in (2, 4))])
def test_any_network_on_a_team(team, ranks):
    used = team.run(run_random_plans, range(10), ranks=ranks)[0]
    assert used.keys() == {"all-gather", "exchange", "all-reduce", "reduce-scatter"}


@pytest.mark.long
@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_many_more_networks_on_a_team(team, ranks):
    team.run(run_random_plans, range(10, 200), ranks=ranks)


@pytest.mark.gpu
def test_any_network_on_several_gpus():
    launcher = Launcher("local", "gpu")
    if len(devices := launcher.hardware().devices[:3]) < 2:
        pytest.skip("NCCL needs two GPUs")
    with launcher.team(devices) as team:
        team.run(run_random_plans, range(6))


def run_every_plan(rank, cases, memory_bytes=2**30):
    """Gives (slices, bytes sent) under each plan, of the last case."""
    for network, wanted in cases:
        job, found = on_first_rank(rank, lambda network=network: Job.search(network, None, 0.1, MACHINE)), {}
        for name in Settings.allowed["plan"].values:
            plan = job.plan(Settings(rank.size, name, cpu_tile_bytes=2**10), memory_bytes)
            executor = Executor(rank, plan, job.network)
            outcome = executor.collect(executor.run())
            assert outcome.value.array == pytest.approx(wanted, rel=1e-9, abs=0 if wanted else 1e-14)
            assert (outcome.multiply_adds, outcome.communicated_bytes) == (plan.multiply_adds, plan.communicated_bytes)
            found[name] = plan.tree.slices, plan.communicated_bytes
    return found


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_every_plan_under_a_memory_cap(team, ranks):
    network = read_network(generator="sycamore", rows=4, columns=4, cycles=10)
    cases = [(network, state_vector(sycamore_like(4, 4, 10, 0))[0])]
    found = team.run(run_every_plan, cases, 100_000, ranks=ranks)[0]
    assert found["slice"][0] > 1 and found["slice"][1] == 0
    assert (found["distribute"][1] > 0) == (ranks > 1)


@pytest.mark.parametrize(
    ("ranks", "stride"), [(3, 9), *(pytest.param(n, 1, marks=pytest.mark.long) for n in (1, 2, 3, 4))]
)
def test_every_plan_gives_the_small_reference_values(team, reference_data, ranks, stride):
    small = itertools.islice(reference_values(reference_data, large=False), 0, None, stride)
    cases = [(read_network(file, bitstring=bits), wanted) for file, bits, wanted in small]
    assert cases
    team.run(run_every_plan, cases, ranks=ranks)
