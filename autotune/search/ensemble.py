"""Techniques that see each other's results, and the bandit that shares the trials among them."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import ThreadpoolController

from autotune.search.bandit import WINDOW, Bandit
from autotune.search.context import SearchContext
from autotune.search.models.cost import CostModel
from autotune.search.models.features import Features
from autotune.search.models.observations import Observations
from autotune.search.models.surrogate import Surrogate
from autotune.search.outcome import Guide, TrialOutcome
from autotune.search.techniques.bayesian import BayesianOptimisation, SmoothOptimisation
from autotune.search.techniques.genetic import Genetic
from autotune.search.techniques.technique import Technique
from autotune.search.techniques.warm_start import WarmStart
from autotune.search.unexplored import Unexplored
from search_spaces.coordinates import keys

TECHNIQUES = (BayesianOptimisation, SmoothOptimisation, Genetic)
INITIAL_TRIALS = 6  # the initial design, before any model is fitted
INITIAL_TRIALS_AGAINST_THE_CLOCK = 4  # random trials tend to be the dearest
_MAX_PENDING = 64  # that the models are told of

_thread_pools = ThreadpoolController()


class Ensemble:
    """The techniques and the bandit behind `BanditSampler`. `Search` describes the arguments."""

    def __init__(
        self,
        unexplored: Unexplored,
        objectives: int,
        guides: Sequence[Guide] = (),
        spacing: float = 0.0,
        time_limited: bool = False,
    ) -> None:
        self._unexplored, self._spacing = unexplored, spacing
        self._observations = Observations(objectives, len(unexplored.coordinates.names))
        features = Features(unexplored.coordinates)
        self._surrogate = Surrogate.adaptive(features)
        self._cost = CostModel(features) if time_limited else None
        self._initial_trials = INITIAL_TRIALS_AGAINST_THE_CLOCK if time_limited else INITIAL_TRIALS
        self._warm_start = WarmStart(features, guides)
        members: list[Technique] = [kind(features) for kind in TECHNIQUES]
        if self._warm_start.siblings:
            members.append(self._warm_start)
        self._techniques = {technique.name: technique for technique in members}
        self._bandit = Bandit({technique.name: technique.weight for technique in members})
        self._uncredited: list[str] = []  # the proposers of the latest trials
        self._pending: dict[bytes, tuple[np.ndarray, str]] = {}

    def propose(self, rng: np.random.Generator) -> tuple[np.ndarray, str] | None:
        # The matrices are small, and idle BLAS threads would spin on the cores that are being timed.
        with _thread_pools.limit(limits=1, user_api="blas"):
            proposed = self._choose(rng) if len(self._unexplored.coordinates.movable) else None
        if proposed is None:
            point = self._unexplored.any(rng)
            if point is None:
                return None
            proposed = point, "random"
        self._pending[keys(proposed[0][None])[0]] = proposed
        return proposed

    def observe(self, point: np.ndarray, outcome: TrialOutcome, proposer: str) -> None:
        self.forget(point)
        self._observations.add(point, outcome)
        self._uncredited.append(proposer)

    def forget(self, point: np.ndarray) -> None:
        """Stops waiting for a proposal's outcome."""
        self._pending.pop(keys(point[None])[0], None)

    def _choose(self, rng: np.random.Generator) -> tuple[np.ndarray, str] | None:
        pending = list(self._pending.values())[-_MAX_PENDING:]
        context = SearchContext(
            self._unexplored,
            self._observations,
            [point for point, _ in pending],
            self._surrogate,
            rng,
            self._spacing,
            self._cost,
        )
        if len(self._observations) >= self._initial_trials and np.ptp(context.ranks):
            self._credit()
            for name in self._bandit.preference(name for _, name in pending):
                point = self._techniques[name].propose(context)
                if point is not None:
                    return point, name
        elif self._unexplored.taken % 2 == 0:  # every other initial trial stays random, in case the siblings mislead
            point = self._warm_start.propose_initial(context)
            if point is not None:
                return point, self._warm_start.name
        points = context.sample(64)
        return (points[0], "random") if len(points) else None

    def _credit(self) -> None:
        """Tells the bandit which of the latest trials improved on those before them."""
        latest = self._uncredited[-WINDOW:]
        for trial, proposer in enumerate(latest, len(self._observations) - len(latest)):
            self._bandit.record(proposer, self._observations.improved(trial))
        self._uncredited.clear()
