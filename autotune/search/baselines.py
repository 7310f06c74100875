"""The samplers other than the bandit: a grid, and Optuna's TPE and random search."""

from typing import TYPE_CHECKING, Any

import numpy as np

from autotune.search.outcome import TrialOutcome
from autotune.search.unexplored import Unexplored
from search_spaces.scales import Scale
from workloads.errors import BadInput

if TYPE_CHECKING:
    import optuna

_TRIES = 8  # Optuna knows nothing of constraints or repeats; after so many misses, a random valid point stands in


class Grid:
    """Grid search: every valid configuration, in order. A continuous range raises BadInput."""

    def __init__(self, unexplored: Unexplored) -> None:
        self._unexplored, space = unexplored, unexplored.space
        for name, scale in space.scales.items():
            if scale.continuous and space.points is None:
                raise BadInput(f'sampler = "grid" needs a finite space; give {name} a step, or list its values')
        self._walk = space.walk()

    def propose(self, rng: np.random.Generator) -> tuple[np.ndarray, str] | None:
        points = (self._unexplored.coordinates.points([config])[0] for config in self._walk)
        return next(((point, "grid") for point in points if point in self._unexplored), None)

    def observe(self, point: np.ndarray, outcome: TrialOutcome, proposer: str) -> None:
        """Does nothing: the order of a grid is fixed."""


class OptunaBaseline:
    """Optuna's tree-structured Parzen estimator ("tpe") or random search, in a study that lives in memory."""

    def __init__(self, unexplored: Unexplored, name: str, objectives: int) -> None:
        self._unexplored, self._name, self._objectives = unexplored, name, objectives
        self._study: optuna.Study | None = None
        self._unreported: list[tuple[np.ndarray, TrialOutcome]] = []

    def propose(self, rng: np.random.Generator) -> tuple[np.ndarray, str] | None:
        import optuna

        study = self._study = self._study or self._new_study(int(rng.integers(2**32)))
        scales = self._unexplored.space.scales
        distributions = {name: _distribution(scale) for name, scale in scales.items()}
        while self._unreported:
            point, outcome = self._unreported.pop(0)
            placed = zip(scales.items(), point.tolist(), strict=True)
            params = {name: _to_optuna(scale, at) for (name, scale), at in placed if not np.isnan(at)}
            # Optuna's samplers pass over failed trials, so these go in as the worst infeasible ones.
            trial = optuna.trial.create_trial(
                params=params,
                distributions={name: distributions[name] for name in params},
                values=[np.inf] * self._objectives if outcome.failed else list(outcome.scores),
                constraints={"require": 1e300 if outcome.failed else outcome.violation},
            )
            study.add_trial(trial)
        for _ in range(_TRIES):
            asked = study.ask(distributions)
            study.tell(asked, state=optuna.trial.TrialState.FAIL)  # its result comes back through `observe`
            point = np.array([[_from_optuna(scale, asked.params[name]) for name, scale in scales.items()]], dtype=float)
            points = self._unexplored.among(point, rng)
            if len(points):
                return points[0], self._name
        stand_in = self._unexplored.any(rng)
        return None if stand_in is None else (stand_in, "random")

    def observe(self, point: np.ndarray, outcome: TrialOutcome, proposer: str) -> None:
        if self._name == "tpe":
            self._unreported.append((point, outcome))

    def _new_study(self, seed: int) -> "optuna.Study":
        import optuna

        sampler = (optuna.samplers.TPESampler if self._name == "tpe" else optuna.samplers.RandomSampler)(seed=seed)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # or it announces the study on the terminal
        try:
            return optuna.create_study(sampler=sampler, directions=["minimize"] * self._objectives)
        finally:
            optuna.logging.set_verbosity(verbosity)


def _distribution(scale: Scale) -> Any:
    from optuna.distributions import CategoricalDistribution, FloatDistribution

    return FloatDistribution(0, 1) if scale.ordered else CategoricalDistribution(range(int(scale.parameter.size)))


def _to_optuna(scale: Scale, position: float) -> float:
    return min(max(float(scale.fraction(position)), 0.0), 1.0) if scale.ordered else int(position)


def _from_optuna(scale: Scale, parameter: float) -> float:
    return scale.position_at(parameter) if scale.ordered else parameter
