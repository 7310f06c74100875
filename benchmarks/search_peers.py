"""Other tuners, each driven through its own interface, on a problem of whole numbers with no constraints.

They get the terms of the reference data's peers: only distinct configurations count as trials. Each function returns
the score after each trial. Kernel Tuner is used where it is installed.
"""

import contextlib
import functools
import importlib
import importlib.util
import math
import random
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import optuna
from search_problems import Problem

_MAX_REPEATS = 3  # in a row; then a random configuration stands in


def optuna_scores(sampler: type[optuna.samplers.BaseSampler], problem: Problem, seed: int, trials: int) -> np.ndarray:
    """The sampler sees log times, which suit a Gaussian process best."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    ranges = {
        name: optuna.distributions.IntDistribution(each.low, each.high, step=each.step)
        for name, each in problem.space.parameters.items()
    }
    study, rng = optuna.create_study(sampler=sampler(seed=seed)), np.random.default_rng(seed)
    times: dict[tuple, float] = {}
    repeats = 0
    while len(times) < trials and problem.optimum not in times.values():
        if repeats >= _MAX_REPEATS:
            coordinates = problem.space.coordinates
            study.enqueue_trial(coordinates.config(coordinates.uniform(rng, 1)[0]))
        trial = study.ask(ranges)
        key = tuple(trial.params[name] for name in ranges)
        repeats = repeats + 1 if key in times else 0
        times[key] = problem.time(trial.params)
        study.tell(trial, math.log(times[key]))
    return _scores(problem, list(times.values()), trials)


def kernel_tuner_scores(strategy: str, problem: Problem, seed: int, trials: int) -> np.ndarray:
    """The strategy has its default options, and the problem stands in for the cost function that runs a kernel."""
    from kernel_tuner.util import StopCriterionReached

    module = importlib.import_module(f"kernel_tuner.strategies.{strategy}")
    space = _kernel_tuner_space(tuple((name, tuple(each.values)) for name, each in problem.space.parameters.items()))
    times: dict[tuple, float] = {}

    def cost(values: Sequence[int], **_: Any) -> float:
        if len(times) == trials:
            raise StopCriterionReached
        return times.setdefault(tuple(values), problem.time(dict(zip(space.tune_params, values, strict=True))))

    cost.eval_all = lambda population, **_: [cost(values) for values in population]
    cost.get_start_pos = lambda: list(space.get_random_sample(1)[0])
    cost.results = []
    random.seed(seed)
    np.random.seed(seed)
    with mock.patch.object(module, "CostFunc", return_value=cost), contextlib.suppress(StopCriterionReached):
        while len(times) < trials:  # a population that has converged starts afresh
            module.tune(space, None, SimpleNamespace(strategy_options={}, verbose=False))
    return _scores(problem, list(times.values()), trials)


@functools.cache
def _kernel_tuner_space(ranges: tuple[tuple[str, tuple[int, ...]], ...]) -> Any:
    from kernel_tuner.searchspace import Searchspace

    return Searchspace({name: list(values) for name, values in ranges}, None, max_threads=1024)


def _scores(problem: Problem, times: list[float], trials: int) -> np.ndarray:
    scores = problem.optimum / np.minimum.accumulate(times)
    return np.pad(scores, (0, trials - len(scores)), "edge")


# Their names are those of the reference data.
PEERS: dict[str, Callable[[Problem, int, int], np.ndarray]] = {
    "optuna_gp": functools.partial(optuna_scores, optuna.samplers.GPSampler),
    "optuna_tpe": functools.partial(optuna_scores, optuna.samplers.TPESampler),
    "random": functools.partial(optuna_scores, optuna.samplers.RandomSampler),
}
if importlib.util.find_spec("kernel_tuner"):
    PEERS["kernel_tuner_hybrid_vndx"] = functools.partial(kernel_tuner_scores, "gen_hybrid_vndx")
    PEERS["kernel_tuner_genetic_algorithm"] = functools.partial(kernel_tuner_scores, "genetic_algorithm")
