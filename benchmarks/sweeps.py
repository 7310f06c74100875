"""A sweep over one kernel's recorded tables, beside a cold study of each.

A score is the optimum's time over the best time found, so it does not depend on the machine or its load.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import figures
import numpy as np
from figures import Options
from search import SearchRun, folder, names, seeds, study, table

import autotune
from autotune.controller.guides import MOST_GUIDES

COLD_BUDGETS, SHARE = (25, 50), 0.6


def kernels(options: Options) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name in names(options):
        found[name.partition("_")[0]].append(name)
    return found


def swept(options: Options, tables: Sequence[str], seed: int, trials: int) -> list[SearchRun]:
    """The searches of a sweep, without its workers and its store: each is guided by the ones just before it."""
    done: list[SearchRun] = []
    for name in tables:
        guides = [each.trials for each in reversed(done)][:MOST_GUIDES]
        done.append(study(table(options, name), seed, trials, guides, least=trials))
    return done


def check_against_a_real_sweep(options: Options, tables: Sequence[str], trials: int) -> None:
    files = [str(folder(options) / f"{name}.csv.gz") for name in tables]
    real = autotune.tune({"workload": "replay"}, sweep={"table": files}, trials=trials, db=":memory:", device="cpu")
    for problem, ours in zip(real["problems"], swept(options, tables, 0, trials), strict=True):
        if [trial["parameters"] for trial in problem["trials"]] != [config for config, _ in ours.trials]:
            raise SystemExit(f"a real sweep tries other configurations on {problem['problem']}; mend `swept`")


def mean_and_error(by_seed: np.ndarray) -> str:
    return f"{by_seed.mean():.3f} ± {by_seed.std(ddof=1) / np.sqrt(len(by_seed)):.3f}"


def sweep(options: Options) -> Iterator[dict[str, Any]]:
    """A sweep with 60% of the trials, beside separate cold studies"""
    groups, budgets = kernels(options), COLD_BUDGETS[:1] if options.quick else COLD_BUDGETS
    check_against_a_real_sweep(options, groups["convolution"][:3], 12)
    # Arrays of seeds by tables by trials.
    cold = {
        kernel: np.array([[study(table(options, n), s, budgets[-1]).scores for n in tables] for s in seeds(options)])
        for kernel, tables in groups.items()
    }
    cold["all"] = np.concatenate(list(cold.values()), axis=1)
    for budget in budgets:
        trials, warm = round(SHARE * budget), {}
        for kernel, tables in groups.items():
            orders = {seed: list(np.random.default_rng(seed).permutation(tables)) for seed in seeds(options)}
            warm[kernel] = np.array(
                [[each.scores[-1] for each in swept(options, order, seed, trials)] for seed, order in orders.items()]
            )
        warm["all"] = np.concatenate(list(warm.values()), axis=1)
        for kernel, scores in warm.items():
            matching = np.flatnonzero(cold[kernel].mean(axis=(0, 1)) >= scores.mean()) + 1
            yield {
                "kernel": kernel,
                "GPUs": scores.shape[1],
                "cold trials": budget,
                "cold score": mean_and_error(cold[kernel][:, :, budget - 1].mean(axis=1)),
                "sweep trials": trials,
                "sweep score": mean_and_error(scores.mean(axis=1)),
                "share of the cold trials that match it": (
                    f"{trials / matching[0]:.0%}" if len(matching) else f"under {trials / budgets[-1]:.0%}"
                ),
            }


if __name__ == "__main__":
    figures.main("sweeps", [sweep])
