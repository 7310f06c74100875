"""Distribution beside slicing. docs/benchmarks/distribution.md gives the method."""

import math
import tempfile
import time
from pathlib import Path
from unittest import mock

import figures
from tensor_network import NETWORKS, error
from tensor_network_peer import OBJECTIVES, OUR_OBJECTIVE, slicings

from autotune import tensor_network as tn
from runners.launch.launcher import Launcher
from runners.worker.caches import use_local_compile_caches
from workloads.contract import Effort, Inputs
from workloads.tensor_network.adapter import TensorNetworkWorkload
from workloads.tensor_network.paths import slicing
from workloads.tensor_network.problem import PATH_SECONDS
from workloads.tensor_network.settings import Settings

CAP_BYTES = 16_000_000
CAPPED = {
    "Sycamore-like, 4 × 5, 20 cycles": {"generator": "sycamore", "rows": 4, "columns": 5, "cycles": 20},
    "surface code, distance 5, 5 rounds": {"generator": "surface_code", "distance": 5, "rounds": 5},
    "Ising, 5 × 4, 8 steps": {"generator": "ising", "rows": 5, "columns": 4, "steps": 8},
    "vertex covers, 200 variables": {"generator": "vertex_cover", "variables": 200},
    "Sycamore-like, 5 × 5, 12 cycles": NETWORKS["Sycamore-like, 5 × 5, 12 cycles"],
}


def measure_capped(rank, problem, plans):
    """As `autotune measure` does it."""
    workload = TensorNetworkWorkload(problem | {"device_memory": CAP_BYTES}, Path())
    workload.load(rank, rank.gather(workload.prepare(rank))[0])
    return {plan: workload.measure(rank, {"plan": plan}, Inputs(0, "capped"), Effort(stated=True)) for plan in plans}


def capped(options):
    """Four ranks under a memory cap, beside cotengra's best slicing at that cap"""
    problems = dict(list(CAPPED.items())[: 1 if options.quick else None])
    samples = {name: {} for name in problems}
    for kind, plans in [("local", ("slice", "distribute")), ("mpi", ("distribute",))]:
        launcher = Launcher(kind, "cpu")
        with launcher.team(launcher.take(4)) as team:
            for name, problem in problems.items():
                samples[name] |= {(kind, plan): s for plan, s in team.run(measure_capped, problem, plans)[0].items()}
    rows = []
    for name, problem in problems.items():
        network = tn.network(**problem)
        element_bytes, flops_each = (16, 8) if network.is_complex else (8, 2)
        peers = {objective: [] for objective in OBJECTIVES}
        for objective, tree in slicings(network, CAP_BYTES // element_bytes, PATH_SECONDS, with_cheapest=True):
            peers[objective].append(tree.contraction_cost() * flops_each)
        sliced = value_of(samples[name]["local", "slice"])
        for (kind, plan), sample in samples[name].items():
            found, planned = sample.metrics, sample.details["plan"][-1]
            rows.append(
                {"network": name, "plan": plan, "launcher": kind, "slices": found["slices"]}
                | {"flops": float(found["flops"]), "bytes sent": found["communicated_bytes"]}
                | {"cotengra's fewest ÷ ours": min(map(min, peers.values())) / found["flops"]}
                | {"with our objective": min(peers[OUR_OBJECTIVE]) / found["flops"]}
                | {"as planned": all(found[key] == planned[key] for key in ("flops", "communicated_bytes"))}
                | {"peak ÷ cap": found["peak_memory_bytes"] / CAP_BYTES}
                | {"peak ÷ predicted": found["peak_memory_bytes"] / found["predicted_memory_bytes"]}
                | {"difference from slice": error(value_of(sample), sliced)}
            )
    return rows


def value_of(sample):
    """Only a job that ran whole has one."""
    return complex(sample.metrics["value_real"], sample.metrics["value_imag"])


def projection(options):
    """Sycamore m20 on H100s: a projection from assumed rates, not a measurement"""
    network = tn.network(options.data / "tn" / "qsim" / "circuit_n53_m20_s0_e0_pABCDCDAB.qsim")
    memory, path_seconds = 72 * 10**9, 2.0 if options.quick else PATH_SECONDS
    peers = [tree for _, tree in slicings(network, memory // 8, path_seconds, with_cheapest=False)]
    given = {"machine": tn.H100, "device_memory": memory, "precision": "single", "path_seconds": path_seconds}
    rows = []
    for devices in (8, 1024):
        # cotengra's trees are costed by the same model, with no limit on memory that could slice them further.
        unlimited = given | {"device_memory": 2**50, "devices": devices, "plan": "slice"}
        theirs = min((tn.plan(network, tree=peer, **unlimited) for peer in peers), key=lambda plan: plan.seconds)
        plans = [("cotengra's slicing", theirs, "")]
        for name in Settings.allowed["plan"].values:
            # The path is cached, and the sliced trees are not: deriving them is part of the planning.
            with tempfile.TemporaryDirectory() as cache, mock.patch.object(slicing, "cache_folder") as folder:
                folder.return_value, start = Path(cache), time.thread_time()
                plans.append((name, tn.plan(network, devices=devices, plan=name, **given), time.thread_time() - start))
        sliced = next(plan for name, plan, _ in plans if name == "slice")
        rows += [
            {"devices": devices, "plan": name, "planning seconds": planning, "devices to a slice": plan.group_size}
            | {"log₂ slices": math.log2(plan.tree.slices), "log₁₀ multiply-adds": math.log10(plan.multiply_adds)}
            | {"peak GB": plan.peak_memory_bytes / 1e9, "projected seconds": plan.seconds}
            | {"share in communication": plan.communication_seconds / plan.seconds}
            | {"× cotengra's slicing": theirs.seconds / plan.seconds, "× our slicing": sliced.seconds / plan.seconds}
            for name, plan, planning in plans
        ]
    return rows


if __name__ == "__main__":
    use_local_compile_caches()
    figures.main("distribution", [capped, projection])
