"""Selected CI's selectors, stages and batch sizes. docs/benchmarks/sci-network.md gives the method."""

import functools
import tomllib
from itertools import product
from pathlib import Path
from statistics import median
from unittest import mock

import figures
import numpy as np
from sci import ACCURACY, CR2, N2, WATER, accuracy_problem, fcidump, label, molecule, on_a_worker, solved

from runners.launch.launcher import Launcher
from runners.rank import single_rank
from runners.worker.caches import use_local_compile_caches
from workloads.contract import Effort, Inputs
from workloads.sci.adapter import SciWorkload
from workloads.sci.description import BATCHES, STAGES
from workloads.sci.engines.choice import make_engine
from workloads.sci.engines.couplings import Couplings
from workloads.sci.hamiltonian.determinants import pack
from workloads.sci.solver.stages.selector import SELECTORS, Selector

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
COARSE = (3e-5, 1e-4)  # Hartree of screening
EXCHANGED = (4, 12)  # determinants that go out and in together
SAME_ERROR = 1e-9  # Hartree; Davidson's method leaves about so much
STUDY = Path(__file__).parents[1] / "studies/sci_batch_size.toml"


class ByAmplitude(Selector):
    """Ranks by |c| alone, as ASCI does."""

    def weight(self, gaps):
        return np.ones_like(gaps)


def determinants_of(solution):
    return pack(solution.occupations.reshape(solution.determinants, -1))


def knowing(solution):
    """A selector that has every coefficient from `solution`, which is the most that a network could learn."""
    known, coefficients = determinants_of(solution), abs(solution.coefficients)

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
    hamiltonian, exact = accuracy_problem(options, name)
    solution, seconds = solved(hamiltonian, size, orbital_basis="given", **more)
    return solution, 1e3 * (solution.energy - exact), seconds


def error_with(kind, options, name, size, **more):
    with mock.patch.dict(SELECTORS, network=kind):  # the race of sectors keeps its own selector
        return solve(options, name, size, selector="network", **more)[1]


@functools.cache
def larger_solution(options, name):
    return solve(options, name, 4 * SIZES[name], final_rounds=0 if name in LARGE else 8)[0]


def oracle_error(options, name, **more):
    return error_with(knowing(larger_solution(options, name)), options, name, SIZES[name], **more)


def percent(error, baseline):
    return round(100 * (error / baseline - 1), 2) + 0.0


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
            "network": learned,
            "oracle": oracle_error(options, name),
            "network's change, %": percent(learned, plain),
            "no larger": learned <= plain + 1e3 * SAME_ERROR,
            "perturbative, s": plain_seconds,
            "network, s": seconds,
            "time ratio": seconds / plain_seconds,
        }


def dense_matrix(hamiltonian, determinants):
    engine = make_engine(hamiltonian, single_rank("cpu"))
    couplings, index = Couplings(engine, determinants, np.ones(len(determinants)), 0.0), engine.index(determinants)
    matrix = np.diag(engine.diagonal(determinants) + hamiltonian.core)
    for row in range(len(matrix)):
        targets, elements = couplings.generate(row, row + 1)
        inside, columns = engine.locate(index, targets)
        matrix[row, columns] = elements[inside]
    return matrix


def stepped(matrix, space, grow):
    """`space` with the best determinant added or the least useful one removed, when all the others may relax."""
    energies, vectors = np.linalg.eigh(matrix[np.ix_(space, space)])
    state, response = vectors[:, 0], vectors[:, 1:] / np.sqrt(energies[1:] - energies[0] + SAME_ERROR)
    if not grow:
        return np.delete(space, np.argmin(state**2 / np.square(response).sum(axis=1)))
    rest = np.setdiff1d(np.arange(len(matrix)), space)
    couplings = matrix[np.ix_(rest, space)]
    gaps = matrix[rest, rest] - energies[0] - np.square(couplings @ response).sum(axis=1)
    return np.append(space, rest[np.argmax((couplings @ state) ** 2 / abs(gaps))])


def exchange(options):
    """Errors in mHa after a local search that exchanges determinants, with a dense diagonalisation at each step"""
    for name, size in cases(options)[: 3 if options.quick else -len(LARGE)]:
        (hamiltonian, exact), (solution, plain, _) = molecule(options, name), solve(options, name, size)
        selected = determinants_of(solution)
        pool = np.unique(np.vstack([selected, determinants_of(larger_solution(options, name))]), axis=0)
        matrix, space = dense_matrix(hamiltonian, pool), np.flatnonzero(np.isin(pool[:, 0], selected[:, 0]))
        least = plain
        for depth, outwards in product(EXCHANGED, (True, False)):
            for grow in [outwards] * depth + [not outwards] * depth:
                space = stepped(matrix, space, grow)
            least = min(least, 1e3 * (np.linalg.eigvalsh(matrix[np.ix_(space, space)])[0] - exact))
        yield {"molecule": name, "perturbative": plain, "exchanged": least, "change, %": percent(least, plain)}


def screening(options):
    """Errors in mHa where coarse screening leaves the network more to learn"""
    for name, coarse in product(["n2_sto3g"] if options.quick else LARGE, COARSE):
        plain, learned = (solve(options, name, SIZES[name], selector=one, screening=coarse)[1] for one in SELECTORS)
        oracle = oracle_error(options, name, screening=coarse)
        row = {"molecule": name, "screening": coarse, "perturbative": plain, "network": learned, "oracle": oracle}
        yield row | {"network's change, %": percent(learned, plain), "oracle's, %": percent(oracle, plain)}


def accuracy(options):
    """CPU seconds to 1.6 mHa"""
    for name in ["n2_sto3g"] if options.quick else [*LARGE, N2, WATER]:
        row, target = {"problem": name}, accuracy_problem(options, name)[1] + ACCURACY
        runs = both(options, name, 2**18, target_energy=target)
        for selector, (solution, _, seconds) in zip(SELECTORS, runs, strict=True):
            row |= {f"{selector}: rounds": len(solution.rounds), f"{selector}: determinants": solution.determinants}
            row[f"{selector}: s"] = seconds
        yield row | {"time ratio": row["network: s"] / row["perturbative: s"]}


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
    problem = tomllib.loads(STUDY.read_text())["problem"] | ({"max_determinants": 128} if options.quick else {})
    workload, rank, repeats = SciWorkload(problem, STUDY.parent), single_rank("cpu"), 1 if options.quick else 3
    knobs = workload.describe(Launcher("local", "cpu").hardware()).knobs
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
    figures.main("sci_network", [selectors, exchange, screening, accuracy, stages, batches], [stages])
