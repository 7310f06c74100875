"""The search as the trial loop sees it: an Optuna study in memory, asked for configurations and told their outcomes."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optuna
from optuna.samplers import BaseGASampler, BaseSampler, CmaEsSampler, QMCSampler, RandomSampler

from autotune.search.declared_space import DeclaredSpace
from autotune.search.grid import Grid
from autotune.search.outcome import Guide, TrialOutcome
from autotune.search.sampler import OUTCOME, PROPOSER, BanditSampler
from autotune.search.samplers import optuna_sampler, sampler_name, sampler_reference
from search_spaces.coordinates import keys
from search_spaces.parameters import Config
from search_spaces.space import Space
from workloads.errors import BadInput

_STARTUP_TRIALS = 10  # that TPE and the Gaussian process draw at random, whatever the trials before them were


@dataclass(frozen=True)
class Proposal:
    """A configuration to measure, and the name of the technique that proposed it."""

    config: Config  # with the pinned parameters, and without the inactive ones
    proposer: str


class Search:
    """An ask-and-tell search over a space. The same seed and the same outcomes give the same proposals.

    The Optuna study has one trial for each measurement. Optuna's samplers know nothing of constraints on parameters or
    of repeats, so a suggestion that is either is repaired, and its trial gets the parameters that were measured.

    Args:
        space: The valid configurations.
        sampler: One of `SAMPLERS`, a "module:factory", or an Optuna sampler.
        seed: Any whole number.
        objectives: How many scores a trial has.
        default: The configuration to propose first, if it is in the space.
        guides: The trials of sibling studies, for a warm start. Only the bandit uses them, and only their ranking.
        spacing: The fraction of a real parameter's range that the bandit keeps between a proposal and the best trials.
        time_limited: Whether the run has a time limit, so that the bandit weighs what a trial costs.
        folder: Where a factory's module is looked for.

    Raises:
        BadInput: The sampler is not known, lacks a package or cannot search this space. `ask` and `tell` raise it too,
            if a sampler of Optuna's or the user's fails.
    """

    def __init__(
        self,
        space: Space,
        sampler: str | BaseSampler,
        seed: int,
        objectives: int,
        default: Config | None = None,
        guides: Sequence[Guide] = (),
        spacing: float = 0.0,
        time_limited: bool = False,
        folder: Path = Path(),
    ) -> None:
        self._space, self._seed, self._sampler = space, seed % 2**64, sampler
        self._declared = DeclaredSpace(space)
        self._default = None if default is None else self._point(default)
        self._running: dict[bytes, optuna.Trial] = {}
        self._is_ours = True
        made: BaseSampler
        if sampler == "grid":
            made = Grid(self._declared)
        elif sampler == "bandit":
            made = BanditSampler(self._seed)
        else:
            self._is_ours = False
            with self._in_optuna():
                made = optuna_sampler(sampler, self._seed % 2**32, objectives, folder)
        if isinstance(made, BanditSampler):
            made, self._is_ours = made._within(self._declared, guides, spacing, time_limited), True
        storage = optuna.storages.InMemoryStorage()
        with self._in_optuna():
            storage.create_new_study([optuna.study.StudyDirection.MINIMIZE] * objectives, "search")
            self._study = _Study("search", storage, made)

    def ask(self) -> Proposal | None:
        """Returns a valid configuration that was neither asked for nor told before, or None when none is left."""
        rng = self._rng()
        with self._in_optuna():
            if self._default is not None and self._default in self._declared:
                point, proposer = self._default, "default"
                trial = self._enter(point)
            elif (anywhere := self._declared.any(rng)) is None:
                return None
            else:
                trial = self._study.ask(self._declared.distributions)
                point, proposer = self._repaired(trial, anywhere, rng)
        self._declared.take(point)
        self._running[keys(point[None])[0]] = trial
        return Proposal(self._space.coordinates.config(point), proposer)

    def tell(self, config: Config, outcome: TrialOutcome, proposer: str) -> None:
        """Records a trial's outcome.

        Args:
            config: It need not have been asked for. One outside the space is passed over.
            outcome: How the trial went.
            proposer: The technique to credit, from its `Proposal`.
        """
        point = self._point(config)
        if point is None:
            return
        with self._in_optuna():
            trial = self._running.pop(keys(point[None])[0], None) or self._enter(point)
            self._declared.take(point)
            trial.set_user_attr(PROPOSER, proposer)
            trial.set_user_attr(OUTCOME, vars(outcome))
            # Optuna's samplers pass over failed trials, and some over constraints, so both count as infinitely bad.
            violation = math.inf if outcome.failed or math.isnan(outcome.violation) else outcome.violation
            trial.set_constraint("require", math.atan(violation))  # bounded, since a model is fitted to it
            self._study.tell(trial, [math.inf] * len(self._study.directions) if violation else list(outcome.scores))

    @property
    def is_bandit(self) -> bool:
        """Whether the sampler is the bandit, which alone uses guides, however it was named or made."""
        return isinstance(self._study.sampler, BanditSampler)

    @property
    def used_up(self) -> bool:
        """Whether no configuration is left to propose."""
        return self._declared.any(self._rng()) is None

    def _repaired(self, trial: optuna.Trial, anywhere: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        """Returns the trial's point and proposer, or if it is invalid or taken those of the point put in its place."""
        point, declared = self._declared.point(trial.params), self._declared
        if point is not None and len(declared.among(point[None], rng)):
            attributes = trial.storage.get_trial_user_attrs(trial._trial_id)
            return point, attributes.get(PROPOSER) or sampler_name(self._sampler)
        proposer = "random"
        # The nearest point would draw random search towards the constraints.
        if point is not None and not isinstance(self._study.sampler, RandomSampler):
            anywhere, proposer = declared.nearest(point, anywhere, rng), "nearest"
        self._set_params(trial, anywhere, rng)
        return anywhere, proposer

    def _enter(self, point: np.ndarray) -> optuna.Trial:
        """Starts a trial that the sampler did not propose: the default, or a stored one.

        A sampler that keeps a population or a sequence is asked all the same, which brings it to where it was.
        """
        keeps_state = isinstance(self._study.sampler, BaseGASampler | CmaEsSampler | QMCSampler)
        is_replayed = not self._is_ours and (keeps_state or self._declared.taken < _STARTUP_TRIALS)
        trial = self._study.ask(self._declared.distributions if is_replayed else None)
        self._set_params(trial, point, self._rng())
        return trial

    def _set_params(self, trial: optuna.Trial, point: np.ndarray, rng: np.random.Generator) -> None:
        for name, value in self._declared.params(point, rng).items():
            distribution = self._declared.distributions[name]
            trial.storage.set_trial_param(trial._trial_id, name, distribution.to_internal_repr(value), distribution)

    def _rng(self) -> np.random.Generator:
        """The count in the seed gives a resumed study new random numbers."""
        return np.random.default_rng([self._declared.taken, self._seed, 1])

    def _point(self, config: Config) -> np.ndarray | None:
        return self._space.coordinates.points([self._space.active(config)])[0] if config in self._space else None

    @contextmanager
    def _in_optuna(self) -> Iterator[None]:
        """Keeps Optuna's log lines and warnings from the user, and blames another's sampler for its own errors."""
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.CRITICAL)
        try:
            with warnings.catch_warnings(action=None if self._is_ours else "ignore"):
                yield
        except Exception as error:
            if self._is_ours:
                raise
            cause = str(error) if isinstance(error, BadInput) else f"it raised {type(error).__name__}: {error}"
            raise BadInput(f"[search] sampler = {sampler_reference(self._sampler)!r}: {cause}") from error
        finally:
            optuna.logging.set_verbosity(verbosity)


class _Study(optuna.Study):
    def stop(self) -> None:
        """Does nothing. Optuna's exhaustive samplers call it, which is an error outside `optimize`."""
