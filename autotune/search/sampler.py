"""The bandit as a sampler for any Optuna study."""

import contextlib
import copy
import secrets
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from autotune.search.optuna_search import PROPOSER, OptunaSearch
from autotune.search.optuna_space import OptunaSpace

_TRIES = 16  # to draw a value that does not complete a repeat


class BanditSampler(BaseSampler):
    """An Optuna sampler that shares trials among several techniques, by how often each has lately found a new best.

        study = optuna.create_study(sampler=autotune.BanditSampler(seed=0))

    It follows conditional parameters, several objectives, `trial.set_constraint`, and pruned and failed trials. It
    proposes no repeat, and ends `optimize` when a finite space is used up. A trial's user attribute "proposer" names
    the technique. Set its user attribute "out_of_memory" to True before it fails, and larger settings are avoided.

    Args:
        seed: With the same seed and the same results, a sequential study gets the same proposals. None draws one.

    Warns:
        UserWarning: A trial is asked of a space that is used up, and so repeats a configuration.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._seed = secrets.randbits(64) if seed is None else seed % 2**64
        self._lock = threading.Lock()
        self._search: OptunaSearch | None = None
        self._study: tuple[Any, int] | None = None  # the storage and the id of the one that `_search` follows

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """All else is learnt again from the study."""
        return type(self), (self._seed,)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """Returns every parameter that the study has shown so far, over its widest range. Optuna calls it."""
        with self._lock:
            return dict(self._follow(study).space.distributions)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """Returns the ensemble's proposal for `trial`, and records its proposer. Optuna calls it."""
        params: dict[str, Any] = {}
        proposer = "random"
        if search_space:
            with self._lock:
                assert self._search is not None
                proposed = self._search.propose(trial.number, np.random.default_rng([self._seed, trial.number]))
            if proposed is None:
                warnings.warn("every configuration has been tried, so this trial repeats one", stacklevel=2)
            else:
                params, proposer = proposed
        study._storage.set_trial_user_attr(trial._trial_id, PROPOSER, proposer)
        return {name: value for name, value in params.items() if name in search_space}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """Returns a random value for a parameter that is new, or whose range now leaves out the value proposed."""
        rng = np.random.default_rng([self._seed, trial.number, len(trial.params)])
        alone = OptunaSpace({param_name: param_distribution})  # Optuna's own draws spell 0.3 as 0.30000000000000004
        tried = [other.params for other in _trials(study)]
        for point in alone.space.coordinates.uniform(rng, _TRIES):
            value = alone.params(point)[param_name]
            if trial.params | {param_name: value} not in tried:
                break
        return value

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        """Takes in the result of `trial`, and stops `optimize` if the space is used up. Optuna calls it."""
        ended = copy.copy(trial)
        ended.state, ended.values = state, values
        with self._lock:
            used_up = self._follow(study, ended).used_up
        if used_up:
            with contextlib.suppress(RuntimeError):  # outside `optimize` there is no loop to stop
                study.stop()

    def _follow(self, study: Study, ended: FrozenTrial | None = None) -> OptunaSearch:
        if self._search is None or self._study != (study._storage, study._study_id):
            self._search, self._study = OptunaSearch(study.directions), (study._storage, study._study_id)
        self._search.follow([ended if ended and ended.number == trial.number else trial for trial in _trials(study)])
        return self._search


def _trials(study: Study) -> list[FrozenTrial]:
    """Reads all trials from the storage, since the Hyperband pruner shows a sampler one bracket only."""
    return study._storage.get_all_trials(study._study_id, deepcopy=False)
