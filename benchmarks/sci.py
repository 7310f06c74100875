"""Selected CI against full CI, PySCF and PyCI, over ranks and under a cap. docs/benchmarks/sci.md gives the method."""

import functools
import hashlib
import importlib.util
import json
import time
import warnings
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
from workloads.sci.hamiltonian.integrals import pair_index
from workloads.sci.settings import Settings
from workloads.sci.solver.pipeline import Pipeline
from workloads.support.device_memory import usable_bytes

ACCURACY = 1.6e-3  # Hartree
LARGE = ("h2o_631g", "n2_631g_frozen2")
N2, WATER, CR2 = "n2_16o_sqd", "h2o_ccpvdz_cdfci", "cr2_svp_block2"
# The peers miss the target with these cutoffs.
PYSCF_CUTOFFS = {"h2o_631g": 2.8e-3, "n2_631g_frozen2": 7.07e-4}
PYCI_CUTOFFS = {"h2o_631g": 1e-3, N2: 3.54e-4}
# The rule for an extrapolation's uncertainty was set with the first two of these in view, and without the others.
MORE_MOLECULES = {
    "H8, 1.8 Å apart": ("; ".join(f"H 0 0 {1.8 * k:.1f}" for k in range(8)), "sto-3g", {}),
    "H8, 2.4 Å apart": ("; ".join(f"H 0 0 {2.4 * k:.1f}" for k in range(8)), "sto-3g", {}),
    "H8, two rows of four": ("; ".join(f"H 0 {1.5 * (k % 2)} {1.6 * (k // 2):.1f}" for k in range(8)), "sto-3g", {}),
    "N2, 1.6 Å": ("N 0 0 0; N 0 0 1.6", "6-31g", {"frozen": 2, "orbitals": 10}),
    "water, bonds doubled": ("O 0 0 0; H 0 1.514 1.173; H 0 -1.514 1.173", "6-31g", {"frozen": 1, "orbitals": 10}),
    "CO": ("C 0 0 0; O 0 0 1.128", "sto-3g", {}),
    "BeO": ("Be 0 0 0; O 0 0 1.331", "sto-3g", {}),
    "CH2, triplet": ("C 0 0 0; H 0 0.989 0.421; H 0 -0.989 0.421", "6-31g", {"frozen": 1, "spin": 2}),
    "HF": ("F 0 0 0; H 0 0 0.917", "6-31g", {"frozen": 1}),
}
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


def accuracy_problem(options, name):
    """A Hamiltonian and its full-CI energy, from the reference molecules or the public files."""
    for entry in references(options, "fcidump"):
        if Path(entry["file"]).stem == name:
            return sci.read_fcidump(fcidump(options, name)), entry.get("e_fci") or entry["e_published"]
    return molecule(options, name)


def to_target(hamiltonian, target, basis, repeats):
    """A solve with default settings that stops at `target`, and its median seconds after one that loads its kernels."""
    solved(hamiltonian, 2048, orbital_basis=basis, final_rounds=0)
    runs = [solved(hamiltonian, 2**18, target_energy=target, orbital_basis=basis) for _ in range(repeats)]
    if runs[0][0].energy > target:
        raise SystemExit(f"a solve in {basis} orbitals ended at {runs[0][0].energy}, above its target of {target}")
    return runs[0][0], float(np.median([seconds for _, seconds in runs]))


def orbitals(options):
    """Seconds and determinants to 1.6 mHa, in the given orbitals and in natural ones"""
    for name in (*LARGE, N2, WATER)[: 1 if options.quick else None]:
        (hamiltonian, exact), row = accuracy_problem(options, name), {"problem": name}
        for basis in ("given", "natural"):
            solution, row[f"{basis}, s"] = to_target(hamiltonian, exact + ACCURACY, basis, 3)
            row[f"{basis}, determinants"] = solution.determinants
            row[f"{basis}, error in mHa"] = 1e3 * (solution.energy - exact)
        yield row


def pyscf_energy(hamiltonian, cutoff, _target):
    from pyscf.fci import selected_ci

    filling, solver = hamiltonian.filling, selected_ci.SCI()
    solver.set(select_cutoff=cutoff, ci_coeff_cutoff=cutoff, conv_tol=1e-6)
    problem = hamiltonian.one_body, hamiltonian.two_body, filling.orbitals, (filling.alpha, filling.beta)
    return solver.kernel(*problem, ecore=hamiltonian.core)[0]


def pyci_energy(hamiltonian, cutoff, target):
    """Heat-bath CI from the first orbitals' determinant, until the target or a round that adds less than 1%."""
    import pyci

    pyci.set_num_threads(1)
    filling, pair = hamiltonian.filling, pair_index(hamiltonian.filling.orbitals)
    physicists = np.ascontiguousarray(hamiltonian.two_body[pair][:, :, pair].transpose(0, 2, 1, 3))
    integrals = pyci.secondquant_op(hamiltonian.core, np.ascontiguousarray(hamiltonian.one_body), physicists)
    space = pyci.fullci_wfn(filling.orbitals, filling.alpha, filling.beta)
    space.add_hartreefock_det()
    matrix, coefficients = pyci.sparse_op(integrals, space), np.ones(1)
    while True:
        added = pyci.add_hci(integrals, space, coefficients, eps=cutoff)
        matrix.update(integrals, space)
        (energy,), (coefficients,) = matrix.solve(n=1, c0=np.pad(coefficients, (0, added)), tol=1e-6)
        if energy <= target or added < len(space) / 100:
            return energy


def beside(peer_energy, hamiltonian, target, cutoff):
    """Our seconds, and a peer's. Its cutoff is tightened until a run reaches the target, and only that run counts."""
    ours = {basis: to_target(hamiltonian, target, basis, 3)[1] for basis in ("given", "natural")}
    times = []
    while True:
        energy, seconds = timed(peer_energy, hamiltonian, cutoff, target)
        times.append(seconds)
        if energy <= target:
            break
        cutoff /= 2**0.5
    return {
        "given, s": ours["given"],
        "natural, s": ours["natural"],
        "peer, s": times[-1],
        "its cutoff": cutoff,
        "over given": times[-1] / ours["given"],
        "over natural": times[-1] / ours["natural"],
        "its last miss over natural": times[-2] / ours["natural"] if len(times) > 1 else "",
    }


def pyscf(options):
    """Seconds to 1.6 mHa, beside PySCF's selected_ci"""
    for name in LARGE[: 1 if options.quick else None]:
        hamiltonian, exact = accuracy_problem(options, name)
        yield {"problem": name} | beside(pyscf_energy, hamiltonian, exact + ACCURACY, PYSCF_CUTOFFS[name])


def pyci(options):
    """Seconds to 1.6 mHa, beside PyCI's heat-bath CI"""
    if importlib.util.find_spec("pyci") is None:
        yield {"skipped": "PyCI is not installed; run pip install --no-deps qc-pyci"}
        return
    for name in ("h2o_631g", N2)[: 1 if options.quick else None]:
        hamiltonian, exact = accuracy_problem(options, name)
        yield {"problem": name} | beside(pyci_energy, hamiltonian, exact + ACCURACY, PYCI_CUTOFFS[name])


def further_molecule(name):
    """A Hamiltonian of `MORE_MOLECULES`, and PySCF's full-CI energy for its spin."""
    from pyscf import fci

    atom, basis, more = MORE_MOLECULES[name]
    hamiltonian = sci.molecule(atom, basis, **more)
    filling = hamiltonian.filling
    solver = fci.addons.fix_spin_(fci.direct_spin1.FCI(), ss=filling.least_spin_squared)
    solver.set(conv_tol=1e-11, max_cycle=500)
    problem = hamiltonian.one_body, hamiltonian.two_body, filling.orbitals, (filling.alpha, filling.beta)
    return hamiltonian, solver.kernel(*problem, ecore=hamiltonian.core)[0]


def growing_solves(hamiltonian, basis):
    """Extrapolated solves of rising size, until one is as good as complete."""
    for size in (16, 64, 256, 1024, 4096, 16384):
        with warnings.catch_warnings(action="ignore"):  # the smallest spaces mix spins
            solution, _ = solved(hamiltonian, size, orbital_basis=basis, extrapolate=True)
        yield solution
        if solution.extrapolation.uncertainty < 1e-6:
            return


def extrapolation(options):
    """Errors in mHa where the uncertainty is first below 0.3 mHa, and how often it covers full CI at any size"""
    names = [entry["name"] for entry in references(options, "molecules")]
    for name in [*names, "pntgrp_forte", "hubbard_1x10_dice", WATER, *MORE_MOLECULES][: 1 if options.quick else None]:
        hamiltonian, exact = further_molecule(name) if name in MORE_MOLECULES else accuracy_problem(options, name)
        given, natural = (list(growing_solves(hamiltonian, basis)) for basis in ("given", "natural"))
        ratios = [abs(one.extrapolation.energy - exact) / one.extrapolation.uncertainty for one in given + natural]
        solution = next((one for one in natural if one.extrapolation.uncertainty < 3e-4), natural[-1])
        line = solution.extrapolation
        yield {
            "problem": name,
            "determinants": solution.determinants,
            "variational": 1e3 * (solution.energy - exact),
            "with second order": 1e3 * (solution.energy + solution.second_order - exact),
            "extrapolated": 1e3 * (line.energy - exact),
            "uncertainty": 1e3 * line.uncertainty,
            "covered": f"{sum(ratio <= 1 for ratio in ratios)} of {len(ratios)}",
            "largest error over uncertainty": max(ratios),
        }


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
    figures.main(
        "sci", [orbitals, pyscf, pyci, extrapolation, generation, ranks, memory, files], [generation, overlap, memory]
    )
