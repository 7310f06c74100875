"""The tensor-network contractor beside cotengra. docs/benchmarks/tensor-network.md gives the method."""

import itertools
import json
import math
import statistics
import time
from pathlib import Path

import figures
import numpy as np
from tensor_network_calls import circuits, repeated, small
from tensor_network_peer import TorchSteps, contraction, searched_tree
from threadpoolctl import threadpool_limits

from autotune import tensor_network as tn
from runners.launch.launcher import Launcher
from runners.meters import synchronize
from runners.rank import single_rank
from runners.worker.caches import use_local_compile_caches
from workloads.errors import BadInput
from workloads.support.first_rank import on_first_rank
from workloads.tensor_network.engines.choice import make_engine
from workloads.tensor_network.engines.interface import Axis, Product, ProductCall
from workloads.tensor_network.execution.executor import Executor
from workloads.tensor_network.job import Job
from workloads.tensor_network.paths.factored import factor
from workloads.tensor_network.planning.calibration import calibrate
from workloads.tensor_network.settings import Settings

SLOW = ("circuit_n53_m10", "circuit_q24", "grcs_cz_7x7")
NETWORKS = {
    "Sycamore-like, 5 × 5, 12 cycles": {"generator": "sycamore", "rows": 5, "columns": 5, "cycles": 12},
    "GRCS 7 × 7, depth 30": {"file": "qsim/grcs_cz_7x7_30_0.qsim"},
    "surface code, distance 5, 3 rounds": {"generator": "surface_code", "distance": 5, "rounds": 3},
    "vertex covers, 180 variables": {"generator": "vertex_cover", "variables": 180},
    "Ising, 5 × 4, 6 steps": {"generator": "ising", "rows": 5, "columns": 4, "steps": 6},
    "MPS and MPO, bond 64": {"file": "networks/mps_mpo_L100_chi64_D5.json"},
}
GPU_NETWORKS = {
    "Sycamore-like, 6 × 9, 10 cycles": {"generator": "sycamore", "rows": 6, "columns": 9, "cycles": 10},
    "Sycamore m10": {"file": "qsim/circuit_n53_m10_s0_e0_pABCDCDAB.qsim"},
    "vertex covers, 210 variables": {"generator": "vertex_cover", "variables": 210},
    "Ising, 5 × 5, 6 steps": {"generator": "ising", "rows": 5, "columns": 5, "steps": 6},
}
REHEARSED_NETWORKS = {
    "Sycamore-like, 4 × 5, 12 cycles": {"generator": "sycamore", "rows": 4, "columns": 5, "cycles": 12},
    "vertex covers, 120 variables": {"generator": "vertex_cover", "variables": 120},
}
SINGLE_TOLERANCE = 1e-3  # between two contractions in single precision


def entries(options):
    return json.loads((options.data / "tn" / "reference.json").read_text())


def known_values(entry):
    """Returns the entry's reference values, each with its bitstring."""
    pairs = [(each["bitstring"], complex(each["re"], each["im"])) for each in entry.get("amplitudes", [])]
    pairs += [
        (f"{each['syndrome']}{each['observable']}", each["probability"]) for each in entry.get("probabilities", [])
    ]
    return [(None, float(entry["count"]))] if "count" in entry else pairs


def error(value, wanted):
    """Returns the relative error, or the absolute one where the answer is zero."""
    wanted = np.asarray(wanted, complex)
    return float(np.linalg.norm(value - wanted) / (np.linalg.norm(wanted) or 1))


def problem_of(options, problem):
    return problem | ({"file": str(options.data / "tn" / problem["file"])} if "file" in problem else {})


def values(options):
    """Every file of the reference data"""
    rows = []
    for entry in entries(options):
        file = options.data / "tn" / entry["file"]
        if (options.quick or options.device == "gpu") and file.name.startswith(SLOW):
            continue
        try:
            network = tn.network(file)
        except BadInput as refusal:
            found = str(refusal).removeprefix(f"{file} ").partition(":")[0]
            rows.append({"file": entry["file"], "checked": f"refused at {found}", "right": "refuse" in entry})
            continue
        files = [file, *([options.data / "tn" / entry["dem_file"]] if "dem_file" in entry else [])]
        errors = [
            error(tn.contract(tn.network(each, bitstring=bits), device=options.device, device_memory="2GB"), wanted)
            for each in files
            for bits, wanted in known_values(entry)
        ]
        if errors:
            row = {"checked": f"{len(errors)} values", "right": max(errors) < 1e-9, "largest error": max(errors)}
        elif entry["kind"] == "network":
            shape = {"tensors": network.inputs, "indices": network.size_dict, "output_indices": network.output}
            row = {"checked": "structure", "right": all(len(part) == entry[key] for key, part in shape.items())}
        else:
            row = {"checked": "read; it has no reference value", "right": "refuse" not in entry}
        rows.append({"file": entry["file"], **row})
    return rows


def gpu_values(options):
    """Every file of the reference data but the slowest"""
    rows = values(options)
    yield from rows
    if wrong := [row["file"] for row in rows if not row["right"]]:
        raise SystemExit(f"these are not as the reference data says: {', '.join(wrong)}")


def contract_on(rank, cases):
    """For each case and plan: the error, whether the counts are the plan's, and whether it sliced and communicated."""
    machine, found = calibrate(rank), []
    for network, wanted in cases:
        job = on_first_rank(rank, lambda network=network: Job.search(network, None, 1.0, machine))
        for name in Settings.allowed["plan"].values:
            plan = job.plan(Settings(rank.size, name), 2**30)
            executor = Executor(rank, plan, job.network)
            outcome = executor.collect(executor.run())
            equal = (outcome.multiply_adds, outcome.communicated_bytes) == (plan.multiply_adds, plan.communicated_bytes)
            found.append((error(outcome.value.array, wanted), equal, plan.tree.slices > 1, plan.communicated_bytes > 0))
    return found


def plans(options):
    """The small reference values under every plan"""
    small = [entry for entry in entries(options) if not Path(entry["file"]).name.startswith(SLOW)]
    cases = [
        (tn.network(options.data / "tn" / entry["file"], bitstring=bits), wanted)
        for entry in small[:: 6 if options.quick else 1]
        for bits, wanted in known_values(entry)
    ]
    rows = []
    for name in ("local", "mpi"):
        launcher = Launcher(name, "cpu")
        with launcher.team(launcher.take(4)) as team:
            for ranks in (1, 2, 3, 4):
                errors, equal, sliced, moved = zip(*team.run(contract_on, cases, ranks=ranks)[0], strict=True)
                rows.append(
                    {"launcher": name, "ranks": ranks, "runs": len(errors), "that sliced": sum(sliced)}
                    | {"that communicated": sum(moved), "largest error": max(errors), "counts as planned": all(equal)}
                )
    return rows


def race(contenders, clock, rounds):
    """Each one's best time, in turns, after a run that warms it up; and its value."""
    results = {name: run() for name, run in contenders.items()}
    seconds = dict.fromkeys(contenders, math.inf)
    for _, (name, run) in itertools.product(range(rounds), contenders.items()):
        start = clock()
        run()
        seconds[name] = min(seconds[name], clock() - start)
    return seconds, results


def beside_cotengra(network, tree, device, rounds, **parameters):
    """cotengra has its inputs in place and its steps compiled. We are timed so too, and also with all our set-up."""
    rank, factored = single_rank(device), factor(network)
    plan = tn.plan(network, tree=tree, device=device, **parameters)
    dtype = np.dtype(f"{'c' if plan.is_complex else 'f'}{plan.settings.element_bytes(plan.is_complex)}")

    def value(executor):
        return executor.collect(executor.run()).value.array / 2.0**network.exponent

    ready = Executor(rank, plan, factored)
    peers = {"NumPy": contraction(tree, network, dtype)} if device == "cpu" else {}
    steps = TorchSteps(rank.torch_device)
    peers["torch"] = contraction(tree, network, dtype, steps)
    contenders = {"ours": lambda: value(Executor(rank, plan, factored)), "ready": lambda: value(ready), **peers}
    seconds, results = race(contenders, time.thread_time if device == "cpu" else time.perf_counter, rounds)
    return {
        "log₁₀ multiply-adds": math.log10(tree.contraction_cost()),
        "seconds": seconds["ours"],
        "GFLOP/s": plan.flops / seconds["ours"] / 1e9,
        **{f"× cotengra on {name}": seconds[name] / seconds["ours"] for name in peers},
        **{f"× {name}, without set-up": seconds[name] / seconds["ready"] for name in peers},
        "difference": max(error(ours, results["torch"]) for ours in (results["ours"], value(ready))),
        **({"torch's steps in several copies": len(steps.too_wide)} if device == "gpu" else {}),
    }


def speed(options):
    """Speed on one core, on the same tree as cotengra, in double precision"""
    import torch

    torch.set_num_threads(1)
    rows = []
    for name, problem in list(NETWORKS.items())[-2 if options.quick else 0 :]:
        network = tn.network(**problem_of(options, problem))
        with threadpool_limits(1):
            rows.append({"network": name, **beside_cotengra(network, searched_tree(network), "cpu", 2)})
    ratios = [column for column in rows[0] if column.startswith("×")]
    means = {column: statistics.geometric_mean(row[column] for row in rows) for column in ratios}
    return [*rows, {"network": "geometric mean", **means}]


def gpu_speed(options):
    """Speed on one GPU, on the same tree as cotengra on torch"""
    for name, problem in (REHEARSED_NETWORKS if options.quick else GPU_NETWORKS).items():
        if "file" in problem and not options.has_data:
            continue
        network = tn.network(**problem_of(options, problem))
        tree = searched_tree(network, 1.0 if options.quick else 4.0).slice_and_reconfigure(2**28)
        # A count of covers is beyond the range of single precision, in which torch keeps no exponent apart.
        precision = "single" if network.is_complex else "double"
        row = beside_cotengra(network, tree, options.device, 2, precision=precision)
        yield {"network": name, "precision": precision, **row}
        if not row["difference"] < SINGLE_TOLERANCE:
            raise SystemExit(f"our value of {name} is not cotengra's")


def product_rates(rank, side, settings):
    """One complex matrix product. Operands and results stay on the device, so that only arithmetic is timed."""
    import torch

    size = side * side
    engine = make_engine(rank, 3 * size, 3, True, settings)
    a, b, c = (engine.view(place * size, size).view(side, side) for place in range(3))
    for operand in a, b:
        torch.view_as_real(operand).uniform_(-0.5, 0.5)  # within a new engine's bounds, so that nothing is rescaled
    product = Product((), (Axis(side, side, 0, side),), (Axis(side, 0, 1, 1),), (Axis(side, 1, side, 0),))
    ours = engine.compile([ProductCall(product, (0, 1, 2), np.array([[0, size, 2 * size, 0]]))])
    theirs = torch.empty_like(c)

    def clock():
        synchronize(rank)
        return time.perf_counter()

    seconds = race({"ours": ours, "torch": lambda: torch.matmul(a, b, out=theirs)}, clock, 5)[0]
    rates = {name: 8 * product.multiply_adds / each / 1e12 for name, each in seconds.items()}
    return rates | {"difference": float(torch.linalg.norm(c - theirs) / torch.linalg.norm(theirs))}


def gpu_rate(options):
    """TFLOP/s on a step that arithmetic limits, beside torch's matrix product"""
    import torch

    rank = single_rank(options.device)
    # What is off by default comes last, so that a fault there leaves the default's rows.
    cases = [("single", {}), ("double", {}), ("single", {"gpu_blas_from": 128}), ("double", {"gpu_blas_from": 128})]
    if not torch.version.hip:
        cases.append(("single", {"gpu_dot": "tf32x3"}))
    for precision, change in cases:
        row = product_rates(rank, 2**8 if options.quick else 2**12, Settings(precision=precision, **change))
        yield {"precision": precision, "change": ", ".join(f"{key} = {change[key]}" for key in change), **row}
        if not row["difference"] < (1e-4 if precision == "single" else 1e-12):
            raise SystemExit(f"our product in {precision} precision is not torch's")


if __name__ == "__main__":
    use_local_compile_caches()
    figures.main(
        "tensor_network",
        [values, plans, speed, repeated, small, circuits],
        [gpu_rate, gpu_speed, gpu_values],
    )
