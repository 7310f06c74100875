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
from search_spaces.coordinates import is_in, keys
from search_spaces.space import Space

PROPOSER, OUT_OF_MEMORY = "proposer", "out_of_memory"  # user attributes of a trial
_PRUNED = 1e-12  # a violation that ranks a pruned trial after the complete ones, and before the infeasible ones

Branches = dict[tuple[int, ...], set[bytes]]  # for the parameters that some trials asked for: the values they got


class OptunaSearch:
    """The search behind `BanditSampler`. It starts a new ensemble whenever the study's space has widened."""

    def __init__(self, directions: Sequence[StudyDirection]) -> None:
        self._signs = [-1 if direction == StudyDirection.MAXIMIZE else 1 for direction in directions]
        self._start(OptunaSpace({}))

    def follow(self, trials: Sequence[FrozenTrial]) -> None:
        """Takes in what is new among all the study's trials."""
        started = [trial for trial in trials if trial.state != TrialState.WAITING]
        space = self.space.widened(trial for trial in started if trial.number not in self._told)
        if space is not self.space:
            self._start(space)  # which forgets what was told
        running = []
        for trial in started:
            if trial.number in self._told:
                continue
            point = space.point(dict(trial.params)) if trial.params else None
            if not trial.state.is_finished():
                if point is not None:
                    running.append(point)
                continue
            self._told.add(trial.number)
            if trial.number in self._proposed:
                self._ensemble.forget(self._proposed.pop(trial.number))
            if point is not None:
                self._unexplored.finish(point)
                self._ensemble.observe(point, self._outcome(trial), str(trial.user_attrs.get(PROPOSER)))
        self._unexplored.set_running(running)

    def propose(self, number: int, rng: np.random.Generator) -> tuple[dict[str, Any], str] | None:
        """Returns Optuna's parameters for the trial `number` and their proposer, or None when none are left."""
        if (proposed := self._ensemble.propose(rng)) is None:
            return None
        point, proposer = proposed
        self._unexplored.take(point)
        self._proposed[number] = point
        return self.space.params(point), proposer

    @property
    def used_up(self) -> bool:
        """Whether the space seen so far is finite, and all of it has been tried."""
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
            scores = [sign * value for sign, value in zip(self._signs, trial.values, strict=True)]
            return TrialOutcome(scores, violation)
        step = trial.last_step
        if trial.state == TrialState.PRUNED and step is not None:
            return TrialOutcome([self._signs[0] * trial.intermediate_values[step]], violation + _PRUNED / (1 + step))
        return TrialOutcome(out_of_memory=bool(trial.user_attrs.get(OUT_OF_MEMORY)))


class _UnexploredBranches(Unexplored):
    """Optuna declares no conditions. But a point that agrees with a trial in all it asked for would repeat it."""

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self._finished: Branches = defaultdict(set)
        self._running: Branches = defaultdict(set)

    def finish(self, point: np.ndarray) -> None:
        """Records the point of a finished trial."""
        _add(self._finished, point)

    def set_running(self, points: Sequence[np.ndarray]) -> None:
        """Replaces the points of the running trials. One that may still ask for more parameters is left out."""
        self._running.clear()
        for point in points:
            if _asked(point) in self._finished or not np.isnan(point).any():
                _add(self._running, point)

    def _untaken(self, points: np.ndarray) -> np.ndarray:
        untaken = super()._untaken(points)
        for columns, taken in (*self._finished.items(), *self._running.items()):
            untaken &= ~is_in(points[:, columns], taken)
        return untaken


def _asked(point: np.ndarray) -> tuple[int, ...]:
    return tuple(np.flatnonzero(~np.isnan(point)).tolist())


def _add(branches: Branches, point: np.ndarray) -> None:
    columns = _asked(point)
    branches[columns].update(keys(point[None, columns]))
