"""Techniques that see each other's results, and the bandit that shares the trials among them."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import ThreadpoolController

from autotune.search.bandit import WINDOW, Bandit
from autotune.search.context import SearchContext
from autotune.search.models.features import Features
from autotune.search.models.gaussian_process import GaussianProcess
from autotune.search.models.observations import Observations
from autotune.search.outcome import Guide, TrialOutcome
from autotune.search.techniques.bayesian import Gaussian
from autotune.search.techniques.differential_evolution import DifferentialEvolution
from autotune.search.techniques.forest import Forest
from autotune.search.techniques.genetic import Genetic
from autotune.search.techniques.neighbourhood import Neighbourhood
from autotune.search.techniques.pattern_search import PatternSearch
from autotune.search.techniques.technique import Technique
from autotune.search.techniques.warm_start import WarmStart
from autotune.search.unexplored import Unexplored

TECHNIQUES: Sequence[type[Technique]] = (Gaussian, Forest, Neighbourhood, Genetic, DifferentialEvolution, PatternSearch)
OPENING_TRIALS = 6  # before any model is fitted
_MAX_PENDING = 64  # that the models are told of

_thread_pools = ThreadpoolController()


class Ensemble:
    def __init__(
        self, unexplored: Unexplored, objectives: int, guides: Sequence[Guide] = (), spacing: float = 0.0
    ) -> None:
        self._unexplored, self._spacing = unexplored, spacing
        self._history = Observations(objectives, len(unexplored.coordinates.names))
        features = Features(unexplored.coordinates)
        self._process = GaussianProcess(features)
        self._warm_start = WarmStart(features, guides)
        members = [kind(features) for kind in TECHNIQUES] + ([self._warm_start] if self._warm_start.siblings else [])
        self._techniques = {technique.name: technique for technique in members}
        self._bandit = Bandit({technique.name: technique.share for technique in members})
        self._uncredited: list[str] = []  # the proposers of the latest trials
        self._pending: dict[bytes, tuple[np.ndarray, str]] = {}

    def propose(self, rng: np.random.Generator) -> tuple[np.ndarray, str] | None:
        # The matrices are small, and idle BLAS threads would spin on the cores that are being timed.
        with _thread_pools.limit(limits=1, user_api="blas"):
            proposed = self._choose(rng) if len(self._unexplored.coordinates.movable) else None
        if proposed is None and (point := self._unexplored.any(rng)) is not None:
            proposed = point, "random"
        if proposed is not None:
            self._pending[(proposed[0] + 0.0).tobytes()] = proposed
        return proposed

    def observe(self, point: np.ndarray, outcome: TrialOutcome, proposer: str) -> None:
        self.forget(point)
        self._history.add(point, outcome)
        self._uncredited.append(proposer)

    def forget(self, point: np.ndarray) -> None:
        """Stops waiting for a proposal's outcome."""
        self._pending.pop((point + 0.0).tobytes(), None)

    def _choose(self, rng: np.random.Generator) -> tuple[np.ndarray, str] | None:
        pending = list(self._pending.values())[-_MAX_PENDING:]
        context = SearchContext(
            self._unexplored, self._history, [point for point, _ in pending], self._process, rng, self._spacing
        )
        if len(self._history) >= OPENING_TRIALS and np.ptp(context.ranks):
            self._credit()
            for name in self._bandit.preference(name for _, name in pending):
                if (point := self._techniques[name].propose(context)) is not None:
                    return point, name
        # Every other opening trial stays random, in case the siblings mislead.
        elif self._unexplored.taken % 2 == 0 and (point := self._warm_start.opening(context)) is not None:
            return point, self._warm_start.name
        points = context.sample(64)
        return (points[0], "random") if len(points) else None

    def _credit(self) -> None:
        latest = self._uncredited[-WINDOW:]
        for trial, proposer in enumerate(latest, len(self._history) - len(latest)):
            self._bandit.record(proposer, self._history.improved(trial))
        self._uncredited.clear()
