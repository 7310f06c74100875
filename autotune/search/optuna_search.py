"""The ensemble, kept in step with the trials of an Optuna study that others may add to as well."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from autotune.search.ensemble import Ensemble
from autotune.search.optuna_space import OptunaSpace
from autotune.search.outcome import TrialOutcome
from autotune.search.unexplored import Unexplored
from search_spaces.coordinates import keys
from search_spaces.space import Space

PROPOSER, OUT_OF_MEMORY = "proposer", "out_of_memory"  # user attributes of a trial
_PRUNED = 1e-12  # a violation that ranks a pruned trial after the complete ones, and before the infeasible ones

Branches = dict[tuple[int, ...], set[bytes]]  # for the parameters that some trials asked for: the values they got


class OptunaSearch:
    def __init__(self, directions: Sequence[StudyDirection]) -> None:
        self._signs = [-1 if direction == StudyDirection.MAXIMIZE else 1 for direction in directions]
        self._start(OptunaSpace({}))

    def follow(self, trials: Sequence[FrozenTrial]) -> None:
        """Takes in what is new among all the study's trials."""
        news = [trial for trial in trials if trial.number not in self._told and trial.state != TrialState.WAITING]
        if (space := self.space.widened(news)) is not self.space:
            self._start(space)
            news = [trial for trial in trials if trial.state != TrialState.WAITING]
        running = []
        for trial in news:
            point = space.point(dict(trial.params)) if trial.params else None
            if not trial.state.is_finished():
                running += [] if point is None else [point]
                continue
            self._told.add(trial.number)
            if (proposed := self._proposed.pop(trial.number, None)) is not None:
                self._ensemble.forget(proposed)
            if point is not None:
                self._unexplored.finish(point)
                self._ensemble.observe(point, self._outcome(trial), str(trial.user_attrs.get(PROPOSER)))
        self._unexplored.set_running(running)

    def propose(self, number: int, rng: np.random.Generator) -> tuple[dict[str, Any], str] | None:
        if (proposed := self._ensemble.propose(rng)) is None:
            return None
        point, proposer = proposed
        self._unexplored.take(point)
        self._proposed[number] = point
        return self.space.params(point), proposer

    @property
    def used_up(self) -> bool:
        finite = bool(self.space.distributions) and self.space.space.size_bound < math.inf
        return finite and self._unexplored.any(np.random.default_rng(0)) is None

    def _start(self, space: OptunaSpace) -> None:
        self.space = space
        self._unexplored = _UnexploredBranches(space.space)
        self._ensemble = Ensemble(self._unexplored, len(self._signs))
        self._told: set[int] = set()
        self._proposed: dict[int, np.ndarray] = {}

    def _outcome(self, trial: FrozenTrial) -> TrialOutcome:
        violation = sum(math.inf if math.isnan(each) else max(each, 0.0) for each in trial.constraints.values())
        if trial.state == TrialState.COMPLETE:
            return TrialOutcome(
                [sign * value for sign, value in zip(self._signs, trial.values, strict=True)], violation
            )
        if trial.state == TrialState.PRUNED and (step := trial.last_step) is not None:
            return TrialOutcome([self._signs[0] * trial.intermediate_values[step]], violation + _PRUNED / (1 + step))
        return TrialOutcome(out_of_memory=bool(trial.user_attrs.get(OUT_OF_MEMORY)))


class _UnexploredBranches(Unexplored):
    """Optuna declares no conditions. But a point that agrees with a trial in all it asked for would repeat it."""

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self._finished: Branches = defaultdict(set)
        self._running: Branches = defaultdict(set)

    def finish(self, point: np.ndarray) -> None:
        _add(self._finished, point)

    def set_running(self, points: Sequence[np.ndarray]) -> None:
        """One that may still ask for more parameters is left out."""
        self._running.clear()
        for point in points:
            if _asked(point) in self._finished or not np.isnan(point).any():
                _add(self._running, point)

    def _untaken(self, points: np.ndarray) -> np.ndarray:
        untaken = super()._untaken(points)
        for columns, taken in (*self._finished.items(), *self._running.items()):
            untaken &= ~np.fromiter(map(taken.__contains__, keys(points[:, columns])), bool, len(points))
        return untaken


def _asked(point: np.ndarray) -> tuple[int, ...]:
    return tuple(np.flatnonzero(~np.isnan(point)).tolist())


def _add(branches: Branches, point: np.ndarray) -> None:
    columns = _asked(point)
    branches[columns].update(keys(point[None, columns]))
