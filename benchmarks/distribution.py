"""Distribution beside slicing. docs/benchmarks/distribution.md gives the method."""

import math
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

import figures
from tensor_network import error, problem_of
from tensor_network_peer import OBJECTIVES, OUR_OBJECTIVE, cotengra_slicing, slicing_starts

from autotune import tensor_network as tn
from runners.launch.launcher import Launcher
from runners.worker.caches import use_local_compile_caches
from workloads.contract import Effort, Inputs
from workloads.tensor_network.adapter import TensorNetworkWorkload
from workloads.tensor_network.job import Job
from workloads.tensor_network.paths import slicing
from workloads.tensor_network.paths.tree_file import read_tree
from workloads.tensor_network.problem import PATH_SECONDS
from workloads.tensor_network.settings import Settings

H100_BYTES = 72 * 10**9
PROJECTED_PATH_SECONDS = 5.0
PROJECTED = {
    "Ising, 6 × 6, 14 steps": {"generator": "ising", "rows": 6, "columns": 6, "steps": 14},
    "Sycamore-like, 6 × 6, 40 cycles": {"generator": "sycamore", "rows": 6, "columns": 6, "cycles": 40},
    "surface code, distance 7, 7 rounds": {"generator": "surface_code", "distance": 7, "rounds": 7},
    "vertex covers, 400 variables": {"generator": "vertex_cover", "variables": 400},
}
SYCAMORE = {"file": "qsim/circuit_n53_m20_s0_e0_pABCDCDAB.qsim"}
TIMED = {"generator": "sycamore", "rows": 5, "columns": 4, "cycles": 40, "device_memory": 30_000_000}
TOLERANCE = 1e-10  # between two contractions in double precision
CAP_BYTES = 16_000_000
CAPPED = {
    "Sycamore-like, 4 × 5, 20 cycles": {"generator": "sycamore", "rows": 4, "columns": 5, "cycles": 20},
    "surface code, distance 5, 5 rounds": {"generator": "surface_code", "distance": 5, "rounds": 5},
    "Ising, 5 × 4, 8 steps": {"generator": "ising", "rows": 5, "columns": 4, "steps": 8},
    "vertex covers, 200 variables": {"generator": "vertex_cover", "variables": 200},
    "Sycamore-like, 5 × 5, 12 cycles": {"generator": "sycamore", "rows": 5, "columns": 5, "cycles": 12},
}


def on_h100s(network, tree, devices):
    """A tree of cotengra's, by our cost model. It has no limit on memory, under which we could slice it further."""
    job = Job.search(network, read_tree(tree, network), 0.0, tn.H100)
    return job.plan(Settings(devices, "slice", precision="single"), 2**50)


def plan_row(plan):
    return {
        "log₂ slices": math.log2(plan.tree.slices),
        "log₁₀ multiply-adds": math.log10(plan.multiply_adds),
        "peak GB": plan.peak_memory_bytes / 1e9,
        "projected seconds": plan.seconds,
        "share in communication": plan.communication_seconds / plan.seconds,
    }


def projected(name, network, job):
    """Rows for both slicings on one device, and for distribution with its gains as Pan et al. define them."""
    one_device = Settings(precision="single")
    ours = job.plan(one_device, H100_BYTES)
    distributed = [job.plan(Settings(devices, "distribute", precision="single"), H100_BYTES) for devices in (8, 1024)]
    elements = H100_BYTES // one_device.element_bytes(network.is_complex)
    theirs = on_h100s(network, cotengra_slicing(distributed[0].tree, network, elements, OUR_OBJECTIVE), 1)
    better = min(ours, theirs, key=lambda plan: plan.seconds)
    for label, plan in [("cotengra's slicing", theirs), ("slice", ours)]:
        yield {"network": name, "plan": label, "devices": 1} | plan_row(plan)
    for plan in distributed:
        device_seconds = plan.seconds * plan.settings.devices
        yield (
            {"network": name, "plan": "distribute", "devices": plan.settings.devices}
            | plan_row(plan)
            | {"× cotengra's slicing": theirs.seconds / device_seconds, "× our slicing": ours.seconds / device_seconds}
            | {"extra speed-up": better.seconds / device_seconds, "complexity reduction": better.flops / plan.flops}
        )


def projection(options):
    """Four fields on H100s: a projection from assumed rates, not a measurement"""
    for name, problem in list(PROJECTED.items())[-1 if options.quick else 0 :]:
        network = tn.network(**problem)
        job = Job.search(network, None, 1.0 if options.quick else PROJECTED_PATH_SECONDS, tn.H100)
        yield from projected(name, network, job)


def sycamore(options):
    """Sycamore m20 on H100s: a projection from assumed rates, not a measurement"""
    network = tn.network(**problem_of(options, SYCAMORE))
    path_seconds, elements = 2.0 if options.quick else PATH_SECONDS, H100_BYTES // 8
    start = slicing_starts(network, elements, path_seconds)[0]
    peers = [cotengra_slicing(start, network, elements, objective) for objective in OBJECTIVES]
    for devices in (8, 1024):
        theirs = min((on_h100s(network, peer, devices) for peer in peers), key=lambda plan: plan.seconds)
        plans = {"cotengra's slicing": (theirs, "")}
        for name in Settings.allowed["plan"].values:
            # The path is cached, and the sliced trees are not: deriving them is part of the planning.
            with tempfile.TemporaryDirectory() as cache, mock.patch.object(slicing, "cache_folder") as folder:
                folder.return_value, began = Path(cache), time.thread_time()
                job = Job.search(network, None, path_seconds, tn.H100)
                plan = job.plan(Settings(devices, name, precision="single"), H100_BYTES)
                plans[name] = plan, time.thread_time() - began
        for name, (plan, planning) in plans.items():
            yield (
                {"devices": devices, "plan": name, "planning seconds": planning, "devices to a slice": plan.group_size}
                | plan_row(plan)
                | {"× cotengra's slicing": theirs.seconds / plan.seconds}
                | {"× our slicing": plans["slice"][0].seconds / plan.seconds}
            )


def measure_plans(rank, problem, plans, turns=1):
    """Each plan's samples, taken in turns, as `autotune measure` takes them."""
    workload = TensorNetworkWorkload(problem, Path())
    workload.load(rank, rank.gather(workload.prepare(rank))[0])
    samples = {plan: [] for plan in plans}
    for plan in plans * turns:
        samples[plan].append(workload.measure(rank, {"plan": plan}, Inputs(0, "capped"), Effort(stated=True)))
    return samples


def value_of(sample):
    """Returns the contraction's value, which only a job that ran whole has."""
    return complex(sample.metrics["value_real"], sample.metrics["value_imag"])


def timed(options):
    """A deep circuit on two ranks under a memory cap: measured times"""
    launcher, turns = Launcher("local", "cpu"), 1 if options.quick else 5
    with launcher.team(launcher.take(2)) as team:
        samples = team.run(measure_plans, TIMED, Settings.allowed["plan"].values, turns)[0]
    seconds = {plan: [sample.metrics["seconds"] for sample in taken] for plan, taken in samples.items()}
    for plan, taken in samples.items():
        found = taken[0].metrics
        difference = max(error(value_of(sample), value_of(samples["slice"][0])) for sample in taken)
        yield (
            {"plan": plan, "devices to a slice": found["devices_per_slice"], "slices": found["slices"]}
            | {"GFLOP": found["flops"] / 1e9, "MB sent": found["communicated_bytes"] / 1e6}
            | {"peak ÷ cap": max(sample.metrics["peak_memory_bytes"] for sample in taken) / TIMED["device_memory"]}
            | {"seconds": statistics.median(seconds[plan]), "predicted seconds": found["predicted_seconds"]}
            | {"× slice": statistics.median(seconds["slice"]) / statistics.median(seconds[plan])}
            | {"difference from slice": difference}
        )
        if not difference < TOLERANCE:
            raise SystemExit(f"the value under {plan} is not the value under slice")


def capped(options):
    """Four ranks under a memory cap, beside cotengra's best slicing at that cap"""
    problems = dict(list(CAPPED.items())[: 1 if options.quick else None])
    samples = {name: {} for name in problems}
    for kind, plans in [("local", ("slice", "distribute")), ("mpi", ("distribute",))]:
        launcher = Launcher(kind, "cpu")
        with launcher.team(launcher.take(4)) as team:
            for name, problem in problems.items():
                taken = team.run(measure_plans, problem | {"device_memory": CAP_BYTES}, plans)[0]
                samples[name] |= {(kind, plan): sample for plan, (sample,) in taken.items()}
    rows = []
    for name, problem in problems.items():
        network = tn.network(**problem)
        elements, flops_each = (CAP_BYTES // 16, 8) if network.is_complex else (CAP_BYTES // 8, 2)
        starts = slicing_starts(network, elements, PATH_SECONDS)
        peers = {
            objective: flops_each
            * min(cotengra_slicing(start, network, elements, objective).contraction_cost() for start in starts)
            for objective in OBJECTIVES
        }
        sliced = value_of(samples[name]["local", "slice"])
        for (kind, plan), sample in samples[name].items():
            found, planned = sample.metrics, sample.details["plan"][-1]
            rows.append(
                {"network": name, "plan": plan, "launcher": kind, "slices": found["slices"]}
                | {"flops": float(found["flops"]), "bytes sent": found["communicated_bytes"]}
                | {"cotengra's fewest ÷ ours": min(peers.values()) / found["flops"]}
                | {"with our objective": peers[OUR_OBJECTIVE] / found["flops"]}
                | {"as planned": all(found[key] == planned[key] for key in ("flops", "communicated_bytes"))}
                | {"peak ÷ cap": found["peak_memory_bytes"] / CAP_BYTES}
                | {"peak ÷ predicted": found["peak_memory_bytes"] / found["predicted_memory_bytes"]}
                | {"difference from slice": error(value_of(sample), sliced)}
            )
    return rows


if __name__ == "__main__":
    use_local_compile_caches()
    figures.main("distribution", [projection, sycamore, timed, capped])
