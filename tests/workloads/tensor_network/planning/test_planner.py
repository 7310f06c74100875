"""Plans, and the arena that holds their tensors."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workloads.tensor_network.cases import MACHINE
from workloads.errors import Infeasible
from workloads.tensor_network.job import Job
from workloads.tensor_network.library import network
from workloads.tensor_network.planning.arena import place
from workloads.tensor_network.planning.machine import H100
from workloads.tensor_network.settings import Settings

CAP = 2_400_000


@pytest.fixture(scope="module")
def circuit():
    return network(generator="sycamore", rows=3, columns=6, cycles=24)


@pytest.fixture(scope="module")
def job(circuit):
    return Job.search(circuit, None, 0.0, MACHINE)  # one attempt, so no clock decides the path


def test_a_saved_job_gives_the_same_plans(circuit, job):
    restored, settings = Job.restore(circuit, None, job.to_bytes()), Settings(4)
    assert restored.plan(settings, CAP).steps == job.plan(settings, CAP).steps


def test_distributing_saves_the_work_that_slicing_repeats(job):
    sliced, shared = (job.plan(Settings(4, name), CAP) for name in ("slice", "distribute"))
    assert max(sliced.peak_memory_bytes, shared.peak_memory_bytes) <= CAP
    assert shared.tree.slices < sliced.tree.slices and shared.flops < sliced.flops
    assert shared.communicated_bytes > 0 == sliced.communicated_bytes


def test_auto_follows_the_links(job):
    def group_size(**rates):
        return replace(job, machine=replace(MACHINE, **rates)).plan(Settings(4), CAP).group_size

    assert group_size() == 4
    assert group_size(network_bytes_per_second=1e5, devices_per_node=2) == 2
    assert group_size(link_bytes_per_second=1e5) == 1


def test_only_a_gpu_hides_transfers_behind_its_products():
    assert H100.hidden_seconds(2.0, 1.0, 4) == 0.75 and H100.hidden_seconds(2.0, 1.0, 1) == 0
    assert MACHINE.hidden_seconds(2.0, 1.0, 4) == 0


def test_what_cannot_fit_is_refused_with_the_memory_needed(job):
    with pytest.raises(Infeasible, match=r"inputs alone need [\d,]+ bytes"):
        job.plan(Settings(), 1000)


def test_a_plan_prints_and_saves(job, tmp_path):
    plan = job.plan(Settings(4, "distribute"), CAP)
    lines = str(plan).splitlines()
    assert {"flops", "communicated_bytes", "compute_seconds"} < set(lines[1].split())
    assert f"{plan.flops:.3g}" in lines[-2] and f"{plan.peak_memory_bytes:,} bytes" in lines[-1]
    *parts, total = plan.rows()
    assert sum(row["flops"] for row in parts) == total["flops"]
    plan.save(tmp_path / "plan.json")
    saved = json.loads((tmp_path / "plan.json").read_text())
    assert (saved["flops"], len(saved["steps"])) == (plan.flops, len(plan.tree.pairs))


@given(st.lists(st.tuples(st.integers(1, 999), st.integers(0, 9), st.integers(0, 4)), min_size=1, max_size=20))
def test_buffers_alive_together_never_overlap(lives):
    buffers = {name: (size, first, first + span) for name, (size, first, span) in enumerate(lives)}
    offsets, end = place(buffers, 5)
    for time in range(14):
        alive = sorted((offsets[name], size) for name, (size, first, last) in buffers.items() if first <= time <= last)
        bounds = [5, *(bound for offset, size in alive for bound in (offset, offset + size)), end]
        assert bounds == sorted(bounds)
