"""Selected CI against full CI and PySCF, over ranks and under a memory cap. docs/benchmarks/sci.md gives the method."""

import functools
import hashlib
import json
import time
from pathlib import Path

import figures
import numpy as np
from sci_stand_ins import stand_in_file
from threadpoolctl import threadpool_limits

from autotune import sci
from runners.launch.launcher import Launcher
from runners.rank import single_rank
from runners.worker.caches import use_local_compile_caches
from workloads.contract import Effort, Inputs
from workloads.errors import BadInput
from workloads.sci.adapter import SciWorkload
from workloads.sci.description import STAGES
from workloads.sci.engines.choice import make_engine
from workloads.sci.engines.couplings import Couplings
from workloads.sci.hamiltonian.determinants import Wavefunction, pack
from workloads.sci.settings import Settings
from workloads.sci.solver.pipeline import Pipeline
from workloads.support.device_memory import usable_bytes

ACCURACY = 1.6e-3  # Hartree
LARGE = ("h2o_631g", "n2_631g_frozen2")
FIRST_CUTOFFS = {"h2o_631g": 2.8e-3, "n2_631g_frozen2": 1e-3}  # PySCF misses with these
N2, WATER, CR2 = "n2_16o_sqd", "h2o_ccpvdz_cdfci", "cr2_svp_block2"
UNSTREAMED = dict.fromkeys(("generate_batch", "infer_batch", "energy_batch"), 2**30)
_workloads = {}


def references(options, kind):
    return json.loads((options.data / "sci/reference.json").read_text())[kind]


def is_generated(options):
    return options.for_gpu and not options.has_data


def label(options, name):
    return f"generated, in the shape of {name}" if is_generated(options) else name


def fcidump(options, name):
    if is_generated(options):
        return str(stand_in_file(name))
    return str(options.data / "sci/fcidump" / f"{name}.fcidump")


def molecule(options, name):
    (entry,) = (entry for entry in references(options, "molecules") if entry["name"] == name)
    return sci.molecule(entry["atom"], entry["basis"], spin=entry["spin"], frozen=entry["frozen"]), entry["e_fci"]


@functools.cache
def compile_kernels():
    sci.solve(sci.molecule("H 0 0 0; H 0 0 1", "6-31g"), 3, device="cpu")


def timed(function, *arguments, **more):
    """The result and its CPU seconds, on one thread."""
    with threadpool_limits(1):
        began = time.process_time()
        return function(*arguments, **more), time.process_time() - began


def solved(*arguments, **more):
    compile_kernels()
    return timed(sci.solve, *arguments, device="cpu", **more)


def measure(rank, problem, config):
    key = str(problem)
    if key not in _workloads:
        _workloads.clear()  # the last problem's tables would count towards a GPU's peak
        _workloads[key] = workload = SciWorkload({"scope": "round", **problem}, Path())
        workload.load(rank, workload.prepare(rank))
    return _workloads[key].measure(rank, config, Inputs(0, "benchmark"), Effort(stated=True)).metrics


def on_a_worker(options, *runs):
    """The metrics of each (problem, configuration), in a process that has done nothing else."""
    launcher = Launcher("local", options.device)
    with launcher.team(launcher.take(1)) as team:
        for run in runs:
            yield team.run(measure, *run)[0]


@functools.cache
def wavefunction(path, size, device):
    hamiltonian = sci.read_fcidump(path)
    found = sci.solve(hamiltonian, size, device=device, selector="perturbative", screening=1e-4, final_rounds=0)
    return hamiltonian, Wavefunction(
        pack(found.occupations.reshape(found.determinants, -1)), found.coefficients, found.energy
    )


def pyscf_runs(hamiltonian, target, cutoff):
    """The seconds of runs with ever tighter cutoffs, the last of which is the first to reach the target."""
    from pyscf.fci import selected_ci

    filling, times = hamiltonian.filling, []
    while True:
        solver = selected_ci.SCI().set(select_cutoff=cutoff, ci_coeff_cutoff=cutoff, conv_tol=1e-6)
        problem = hamiltonian.one_body, hamiltonian.two_body, filling.orbitals, (filling.alpha, filling.beta)
        (energy, _), seconds = timed(solver.kernel, *problem, ecore=hamiltonian.core)
        times.append(seconds)
        if energy <= target:
            return times, cutoff
        cutoff /= 2**0.5


def peer(options):
    """Seconds to 1.6 mHa, beside PySCF's selected_ci"""
    rows = []
    for name in LARGE[: 1 if options.quick else None]:
        hamiltonian, exact = molecule(options, name)
        target = exact + ACCURACY
        ours, seconds = solved(hamiltonian, 2**17, target_energy=target, selector="perturbative")
        theirs, cutoff = pyscf_runs(hamiltonian, target, FIRST_CUTOFFS[name])
        rows.append(
            {
                "molecule": name,
                "perturbative": seconds,
                "error, mHa": 1e3 * (ours.energy - exact),
                "PySCF": theirs[-1],
                "its cutoff": cutoff,
                "ratio": theirs[-1] / seconds,
                "ratio to its last miss": theirs[-2] / seconds if len(theirs) > 1 else "",
            }
        )
    return rows


def generation(options):
    """Non-zero couplings a second on one device, counted and then written"""
    rank, on_gpu = single_rank(options.device), options.device == "gpu"
    for name, size in ((N2, 16384), (WATER, 4096), (CR2, 512))[: 1 if options.quick else None]:
        hamiltonian, source = wavefunction(fcidump(options, name), size * (16 if on_gpu else 1), options.device)
        engine, rates = make_engine(hamiltonian, rank), []
        pipeline = Pipeline(rank, engine, hamiltonian, Settings(), usable_bytes(rank))
        batch = pipeline.batches(pipeline.budget(len(source))).energy_batch
        clock = engine.generation_seconds if on_gpu else time.process_time
        for _ in range(6):
            began = clock()
            couplings = Couplings(engine, source.determinants, np.ones(len(source)), 0.0)
            for bounds in couplings.bounds(batch):
                couplings.generate(*bounds)
            rates.append(couplings.total / (clock() - began))
        yield {
            "file": label(options, name),
            "qubits": hamiltonian.filling.qubits,
            "couplings": couplings.total,
            "M couplings/s": float(np.median(rates[1:])) / 1e6,
        }


def share(rank, hamiltonian, source):
    settings = Settings(selector="perturbative")
    pipeline = Pipeline(rank, make_engine(hamiltonian, rank), hamiltonian, settings, usable_bytes(rank))
    budget = pipeline.budget(len(source))
    with pipeline.engine.spill_buffer(budget.buffer_bytes) as buffer:
        items = pipeline.candidates(source, settings.screening, buffer, budget).batches
        return np.concatenate([determinants for determinants, _ in buffer.stream(items)])


def ranks(options):
    """The unique set on 1 to 4 ranks"""
    rows = []
    for name in ("local", "mpi")[: 1 if options.quick else None]:
        launcher = Launcher(name, "cpu")
        with launcher.team(launcher.take(4)) as team:
            for file, size in ((N2, 16384), (CR2, 512))[: 1 if options.quick else None]:
                problem = wavefunction(fcidump(options, file), size, "cpu")
                teams = [team.run(share, *problem, ranks=count) for count in (1, 2, 3, 4)]
                sets = [np.concatenate(shares) for shares in teams]
                # The shares are consecutive ranges of one order, so equal sets are equal arrays.
                digests = {hashlib.sha256(found).hexdigest()[:8] for found in sets}
                row = {"launcher": name, "file": file, "unique": len(sets[0]), "digests of the sets": " ".join(digests)}
                for shares in teams[1:]:
                    lengths = list(map(len, shares))
                    row[f"largest share of {len(shares)}, over the mean"] = max(lengths) / float(np.mean(lengths))
                rows.append(row)
    return rows


def memory(options):
    """A round in one batch a stage, and streamed under a cap"""
    # One batch may take half of a device, and this round's is reckoned at 24 GB on a GPU.
    size, cap_bytes = (65_536, 10**9) if options.device == "gpu" else (4096, 8 * 10**7)
    problem = {"fcidump": fcidump(options, WATER), "max_determinants": size}
    for selector in ("perturbative", "network")[: 1 if options.quick else None]:
        config = {"selector": selector, "screening": 1e-6, "train_steps": 5}
        # The network's candidates would not fit this machine at once, so it keeps its default batch.
        whole = UNSTREAMED | ({"infer_batch": None} if selector == "network" else {})
        free, capped = on_a_worker(options, (problem, config | whole), (problem | {"device_memory": cap_bytes}, config))
        yield (
            {
                "file": label(options, WATER),
                "selector": selector,
                "cap, MB": cap_bytes / 1e6,
                "unstreamed peak over cap": free["peak_memory_bytes"] / cap_bytes,
                "streamed peak over cap": capped["peak_memory_bytes"] / cap_bytes,
                "spilled, MB": capped["spilled_bytes"] / 1e6,
                "energy difference": abs(capped["energy"] - free["energy"]),
                "streamed time over unstreamed": capped["seconds"] / free["seconds"],
            }
        )


def overlap(options):
    """A round that spills, with its copies overlapped and not"""
    size, cap_bytes = (262_144, 10**9) if options.device == "gpu" else (2048, 10**8)
    problem = {"fcidump": fcidump(options, WATER), "max_determinants": size, "device_memory": cap_bytes}
    depths = (0, 1, 2, 4)
    # A deeper queue would get smaller default batches.
    config = {"selector": "perturbative", "screening": 1e-6, "energy_batch": cap_bytes // 2**22}
    runs = [(problem, config | {"prefetch": depth}) for depth in 2 * depths]
    found = list(on_a_worker(options, *runs))[len(depths) :]
    return [
        {"file": label(options, WATER), "prefetch": depth, "spilled, MB": metrics["spilled_bytes"] / 1e6}
        | {key: metrics[key] for key in STAGES[:3]}
        | {"gain": found[0]["seconds"] / metrics["seconds"]}
        for depth, metrics in zip(depths, found, strict=True)
    ]


def files(options):
    """The public FCIDUMP files, with the perturbative selector"""
    rows = []
    for entry in references(options, "fcidump"):
        rows.append(row := {"file": Path(entry["file"]).stem})
        try:
            hamiltonian = sci.read_fcidump(options.data / "sci" / entry["file"])
        except BadInput as error:
            row["refused"] = str(error).split(": ", 1)[1].split(";")[0]
            continue
        row["first orbitals' error"] = abs(hamiltonian.first_orbitals_energy - entry["e_hf"])
        if "e_fci" in entry:
            solution, _ = solved(hamiltonian, 2**16 if "hubbard" in row["file"] else 2048, selector="perturbative")
            row |= {"determinants": solution.determinants, "error, mHa": 1e3 * (solution.energy - entry["e_fci"])}
    return rows


if __name__ == "__main__":
    use_local_compile_caches()
    figures.main("sci", [peer, generation, ranks, memory, files], [generation, overlap, memory])
