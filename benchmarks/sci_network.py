"""Selected CI's selectors, stages and batch sizes. docs/benchmarks/sci-network.md gives the method."""

import functools
import tomllib
from pathlib import Path
from statistics import median
from unittest import mock

import figures
import numpy as np
from sci import ACCURACY, CR2, N2, fcidump, label, molecule, on_a_worker, solved

from runners.rank import single_rank
from runners.worker.caches import use_local_compile_caches
from workloads.contract import Effort, Inputs
from workloads.sci.adapter import SciWorkload
from workloads.sci.description import STAGES
from workloads.sci.hamiltonian.determinants import pack
from workloads.sci.solver.selector import SELECTORS, Selector

SIZES = {
    "lih_sto3g": 16,
    "h2o_sto3g": 32,
    "o2_triplet_sto3g": 48,
    "n2_sto3g": 256,
    "n2_sto3g_stretched": 256,
    "c2_sto3g": 512,
    "h10_chain_sto3g": 10_240,
    "h2o_631g": 6144,
    "n2_631g_frozen2": 2**15,
}
LARGE = list(SIZES)[-3:]
COARSE = 1e-4  # Hartree of screening
SAME_ERROR = 1e-9  # Hartree; Davidson's method leaves about so much
STUDY = Path(__file__).parents[1] / "studies/sci_batch_size.toml"


class ByAmplitude(Selector):
    """Ranks by |c| alone, as ASCI does."""

    def weight(self, gaps):
        return np.ones_like(gaps)


def knowing(solution):
    """A selector that has every coefficient from `solution`, which is the most that a network could learn."""
    known, coefficients = pack(solution.occupations.reshape(solution.determinants, -1)), abs(solution.coefficients)

    class Oracle(Selector):
        def _scored(self, source, candidates):
            index = self.engine.index(known)
            for determinants, estimates in super()._scored(source, candidates):
                rows, positions = self.engine.locate(index, determinants)
                scores = 1e-3 * estimates  # those that the larger solve left out come last
                scores[rows] = coefficients[positions] * self.weight(self._gaps(source, determinants[rows]))
                yield determinants, np.where(np.isinf(estimates), estimates, scores)

    return Oracle


def solve(options, name, size, **more):
    """The solution, its error in mHa and its CPU seconds. All solves of a molecule share its given orbitals."""
    hamiltonian, exact = molecule(options, name)
    solution, seconds = solved(hamiltonian, size, orbital_basis="given", **more)
    return solution, 1e3 * (solution.energy - exact), seconds


def error_with(kind, options, name, size, **more):
    with mock.patch.dict(SELECTORS, network=kind):  # the race of sectors keeps its own selector
        return solve(options, name, size, selector="network", **more)[1]


@functools.cache
def oracle_error(options, name, size):
    larger, _, _ = solve(options, name, 4 * size, final_rounds=0 if name in LARGE else 8)
    return error_with(knowing(larger), options, name, size)


def both(options, name, size, **more):
    """For each selector, its solution, its error and its median seconds over runs that take turns."""
    runs = {"perturbative": [], "network": []}
    for _ in range(1 if options.quick else 3):
        for selector, found in runs.items():
            found.append(solve(options, name, size, selector=selector, **more))
    return [(*found[0][:2], median(seconds for *_, seconds in found)) for found in runs.values()]


def cases(options):
    return list(SIZES.items())[: 4 if options.quick else None]


def selectors(options):
    """Errors in mHa at equal determinants, and CPU seconds"""
    solve(options, "n2_sto3g", 256, selector="network")  # so that no time below includes a compilation
    for name, size in cases(options):
        (first, plain, plain_seconds), (second, learned, seconds) = both(options, name, size)
        assert first.determinants == second.determinants
        yield {
            "molecule": name,
            "determinants": second.determinants,
            "by amplitude": error_with(ByAmplitude, options, name, size),
            "perturbative": plain,
            "untrained": solve(options, name, size, train_steps=0)[1],
            "network": learned,
            "oracle": oracle_error(options, name, size),
            "network's change, %": round(100 * (learned / plain - 1), 3),
            "no larger": learned <= plain + 1e3 * SAME_ERROR,
            "perturbative, s": plain_seconds,
            "network, s": seconds,
            "time ratio": seconds / plain_seconds,
        }


def screening(options):
    """Errors in mHa where coarse screening leaves the network more to learn"""
    for name, size in cases(options)[3:]:
        errors = {
            selector: solve(options, name, size, selector=selector, screening=COARSE)[1] for selector in SELECTORS
        }
        change = 100 * (errors["network"] / errors["perturbative"] - 1)
        yield {"molecule": name, **errors, "network's change, %": round(change, 3)}


def accuracy(options):
    """CPU seconds to 1.6 mHa"""
    for name in ["n2_sto3g"] if options.quick else LARGE:
        row, target = {"molecule": name}, molecule(options, name)[1] + ACCURACY
        runs = both(options, name, 2**17, target_energy=target)
        for selector, (solution, _, seconds) in zip(("perturbative", "network"), runs, strict=True):
            row |= {f"{selector}: {key}": value for key, value in (("rounds", len(solution.rounds)), ("s", seconds))}
            row[f"{selector}: determinants"] = solution.determinants
        yield row


def stages(options):
    """Seconds per stage of one round"""
    sizes = {N2: 65_536, CR2: 16_384} if options.device == "gpu" else {N2: 2048, CR2: 256}
    pairs = [(name, selector) for name in sizes for selector in SELECTORS][: 2 if options.quick else None]
    screenings = {N2: 1e-5, CR2: 1e-5 if options.device == "gpu" else 5e-4}
    runs = [
        (
            {"fcidump": fcidump(options, name), "max_determinants": sizes[name]},
            {"selector": selector, "screening": screenings[name]},
        )
        for name, selector in pairs
    ]
    return (
        {"file": label(options, name), "selector": selector, "Hartree": f"{metrics['energy']:.4f}"}
        | {key: int(metrics[key]) for key in ("determinants", "unique")}
        | {key.removesuffix("_seconds"): metrics[key] for key in ("redundancy", *STAGES)}
        for (name, selector), metrics in zip(pairs, on_a_worker(options, *runs), strict=True)
    )


def batches(options):
    """What each batch size gains in its own stage, on the round of the study sci_batch_size"""
    from runners.launch.launcher import Launcher

    problem = tomllib.loads(STUDY.read_text())["problem"] | ({"max_determinants": 128} if options.quick else {})
    workload, rank, repeats = SciWorkload(problem, STUDY.parent), single_rank("cpu"), 1 if options.quick else 3
    knobs = workload.describe(Launcher("local", "cpu").hardware(1)).knobs
    workload.load(rank, workload.prepare(rank))

    def medians(name, values, repeats):
        """Each value's median metrics, over rounds that take turns."""
        samples = {value: [] for value in values}
        for _ in range(repeats):
            for value, found in samples.items():
                config = {"selector": "network", **{each: knobs[each].default for each in BATCHES}, name: value}
                found.append(workload.measure(rank, config, Inputs(0, "benchmark"), Effort()).metrics)
        return {value: {key: median(one[key] for one in found) for key in found[0]} for value, found in samples.items()}

    for name, stage in BATCHES.items():
        swept, default = medians(name, knobs[name].suggested.values, repeats), knobs[name].default
        fastest, *_, slowest = sorted(swept, key=lambda value: swept[value][stage])
        again = medians(name, (default, fastest, slowest), 3 * repeats)  # the least of many timings is too good
        yield {
            "parameter": name,
            "default": default,
            "fastest": fastest,
            "slowest": slowest,
            "stage at the default, s": again[default][stage],
            "its share of the round": again[default][stage] / again[default]["seconds"],
            "default over fastest": again[default][stage] / again[fastest][stage],
            "slowest over fastest": again[slowest][stage] / again[fastest][stage],
            "training's share": again[default]["train_seconds"] / again[default]["seconds"],
        }


if __name__ == "__main__":
    use_local_compile_caches()
    figures.main("sci_network", [selectors, screening, accuracy, stages, batches], [stages])
