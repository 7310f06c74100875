"""The bandit as an Optuna sampler, for our studies and for anyone's."""

import contextlib
import copy
import math
import secrets
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from autotune.search.declared_space import DeclaredSpace
from autotune.search.outcome import Guide, TrialOutcome
from autotune.search.revealed_space import RevealedSpace, holds

PROPOSER, OUT_OF_MEMORY, OUTCOME = "proposer", "out_of_memory", "autotune:outcome"  # user attributes of a trial
_PRUNED = 1e-12  # a violation that ranks a pruned trial after the complete ones, and before the infeasible ones


class BanditSampler(BaseSampler):
    """An Optuna sampler that shares trials among several techniques, by how often each has lately found a new best.

        study = optuna.create_study(sampler=autotune.BanditSampler(seed=0))

    It follows conditional parameters, ranges that depend on other parameters, a space that grows or narrows, several
    objectives, `trial.set_constraint`, and pruned and failed trials. It proposes no repeat, and ends `optimize` when a
    finite space is used up. A trial's user attribute "proposer" names the technique. Set its user attribute
    "out_of_memory" to True before it fails, and larger settings are avoided.

    Args:
        seed: With the same seed and the same results, a sequential study gets the same proposals. None draws one.

    Warns:
        UserWarning: A trial has repeated a configuration, since it was asked of a space that is used up.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._seed = secrets.randbits(64) if seed is None else seed % 2**64
        self._lock = threading.Lock()
        self._declared: DeclaredSpace | None = None
        self._options: tuple[Sequence[Guide], float, bool] = (), 0.0, False  # of the ensemble
        self._study: tuple[Any, int] | None = None  # the storage and the id of the one that it follows
        self._proposals: dict[int, dict[str, Any]] = {}  # by the number of a running trial
        self._unfinished: list[int] = []  # the numbers of those that had not ended when they were last read

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """All else is learnt again from the study."""
        return type(self), (self._seed,)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """Returns the space if it was declared. Any other is answered a parameter at a time, as its ranges show."""
        return self._declared.distributions if self._declared else {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """Returns the values of `search_space` in the proposal for `trial`. Optuna calls it."""
        return self._values(study, trial, search_space) if search_space else {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """Returns one value of the proposal for `trial`. Optuna calls it."""
        return self._values(study, trial, {param_name: param_distribution})[param_name]

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        """Takes in the result of `trial`, and stops `optimize` if the space is used up. Optuna calls it."""
        ended = copy.copy(trial)
        ended.state, ended.values = state, values
        with self._lock:
            self._follow(study, ended, {})
            if not (isinstance(self._space, RevealedSpace) and self._space.used_up):
                return
        with contextlib.suppress(RuntimeError):  # outside `optimize` there is no loop to stop
            study.stop()
        if PROPOSER in trial.user_attrs and trial.params in (each.params for each in _trials(study)[: trial.number]):
            warnings.warn(f"every configuration has been tried, so trial {trial.number} repeated one", stacklevel=2)

    def _within(self, space: DeclaredSpace, guides: Sequence[Guide], spacing: float, time_limited: bool) -> Self:
        """Returns a sampler with this seed for one of our studies. `Search` describes the arguments."""
        sampler = type(self)(self._seed)
        sampler._declared, sampler._options = space, (guides, spacing, time_limited)
        return sampler

    def _values(self, study: Study, trial: FrozenTrial, wanted: Mapping[str, BaseDistribution]) -> dict[str, Any]:
        """A trial's proposal is made when it first asks, and again whenever it shows that the proposal does not fit."""
        with self._lock:
            params = self._proposals.get(trial.number, {}) if self._follows(study) else {}
            if not all(name in params and params[name] == value for name, value in trial.params.items()):
                params = {}
            if not all(name in params and holds(each, params[name]) for name, each in wanted.items()):
                rng = np.random.default_rng([self._seed, trial.number, len(trial.params)])
                if proposed := self._propose(study, trial, wanted, rng):
                    params, proposer = proposed
                    study._storage.set_trial_user_attr(trial._trial_id, PROPOSER, proposer)
                else:
                    if not params:
                        study._storage.set_trial_user_attr(trial._trial_id, PROPOSER, "random")
                    alone = RevealedSpace(wanted)  # Optuna's own draws spell 0.3 as 0.30000000000000004
                    params = params | alone.params(alone.coordinates.uniform(rng, 1)[0], rng)
                self._proposals[trial.number] = params = params | trial.params
        return {name: params[name] for name in wanted}

    def _propose(
        self, study: Study, trial: FrozenTrial, wanted: Mapping[str, BaseDistribution], rng: np.random.Generator
    ) -> tuple[dict[str, Any], str] | None:
        """Returns parameters and their proposer. None where any value will do: all are new, or none is left."""
        self._follow(study, trial, {})
        if not wanted.keys() & self._space.distributions.keys():
            return None
        self._follow(study, trial, wanted)
        self._withdraw(trial.number)
        space = self._space
        with space.completing(trial, wanted) if isinstance(space, RevealedSpace) else contextlib.nullcontext():
            proposed = self._ensemble.propose(rng)
        if proposed is None:
            return None
        self._pending[trial.number] = proposed[0]
        return space.params(proposed[0], rng), proposed[1]

    def _follows(self, study: Study) -> bool:
        return self._study == (study._storage, study._study_id)

    def _follow(self, study: Study, current: FrozenTrial, wanted: Mapping[str, BaseDistribution]) -> None:
        """Takes in what is new among the study's trials, to which others may add. `current` is newer than its record.

        Only the trials that had not ended at the last call are read, unless the space has widened.
        """
        if not self._follows(study):
            self._study, self._proposals = (study._storage, study._study_id), {}
            self._start(self._declared or RevealedSpace({}), study)
        stored = _trials(study)

        def unread() -> list[FrozenTrial]:
            numbers = [*self._unfinished, *range(self._seen, len(stored))]
            return [current if number == current.number else stored[number] for number in numbers]

        if isinstance(self._space, RevealedSpace):
            wider = self._space.widened([*(trial.distributions for trial in unread()), wanted])
            if wider is not self._space:
                self._start(wider, study)
        space, trials = self._space, unread()
        self._seen = len(stored)
        self._unfinished = [trial.number for trial in trials if not trial.state.is_finished()]
        for trial in trials:
            if trial.state.is_finished():
                self._finish(study, trial)
        if isinstance(space, RevealedSpace):
            others = [stored[number] for number in self._unfinished if number != current.number]
            proposed = [self._proposals.get(trial.number, {}) for trial in others]
            space.set_running([*proposed, *(dict(trial.params) for trial in others)])
            if space.narrowed != self._narrowed:
                self._new_ensemble(study, dict(space.narrowed))

    def _start(self, space: DeclaredSpace | RevealedSpace, study: Study) -> None:
        """Begins in a new space, where every trial has yet to be read."""
        self._space, self._seen, self._unfinished = space, 0, []
        self._finished: list[tuple[FrozenTrial, np.ndarray]] = []
        self._new_ensemble(study, {})

    def _new_ensemble(self, study: Study, narrowed: Mapping[str, BaseDistribution]) -> None:
        """It is not told of trials outside the `narrowed` ranges: a best that is out of reach would mislead it."""
        from autotune.search.ensemble import Ensemble  # loads SciPy

        self._ensemble, self._narrowed = Ensemble(self._space, len(study.directions), *self._options), narrowed
        self._pending: dict[int, np.ndarray] = {}  # the points that the ensemble waits for, by trial
        for trial, point in self._finished:
            if all(holds(narrowed[name], trial.params[name]) for name in narrowed.keys() & trial.params.keys()):
                self._observe(study, trial, point)

    def _finish(self, study: Study, trial: FrozenTrial) -> None:
        self._withdraw(trial.number)
        point = self._space.point(trial.params) if trial.params else None
        if point is not None:
            if isinstance(self._space, RevealedSpace):
                self._space.finish(point, trial.distributions)
            self._finished.append((trial, point))
            self._observe(study, trial, point)

    def _observe(self, study: Study, trial: FrozenTrial, point: np.ndarray) -> None:
        self._ensemble.observe(point, _outcome(trial, study.directions), str(trial.user_attrs.get(PROPOSER)))

    def _withdraw(self, number: int) -> None:
        self._proposals.pop(number, None)
        if number in self._pending:
            self._ensemble.forget(self._pending.pop(number))


def _trials(study: Study) -> list[FrozenTrial]:
    """Reads all trials from the storage, since the Hyperband pruner shows a sampler one bracket only."""
    return study._storage.get_all_trials(study._study_id, deepcopy=False)


def _outcome(trial: FrozenTrial, directions: Sequence[StudyDirection]) -> TrialOutcome:
    if OUTCOME in trial.user_attrs:
        return TrialOutcome(**trial.user_attrs[OUTCOME])
    signs = [-1 if direction == StudyDirection.MAXIMIZE else 1 for direction in directions]
    violation = sum(math.inf if math.isnan(each) else max(each, 0.0) for each in trial.constraints.values())
    if trial.state == TrialState.COMPLETE:
        return TrialOutcome([sign * value for sign, value in zip(signs, trial.values, strict=True)], violation)
    step = trial.last_step
    if trial.state == TrialState.PRUNED and step is not None:
        return TrialOutcome([signs[0] * trial.intermediate_values[step]], violation + _PRUNED / (1 + step))
    return TrialOutcome(out_of_memory=bool(trial.user_attrs.get(OUT_OF_MEMORY)))
