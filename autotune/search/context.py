"""What every technique sees when it is asked for a proposal."""

from collections.abc import Sequence

import numpy as np

from autotune.search.models.cost import CostModel
from autotune.search.models.memory_limit import MemoryLimit
from autotune.search.models.observations import Observations, training_rows
from autotune.search.models.surrogate import Surrogate
from autotune.search.unexplored import Unexplored

# 1 would give expected improvement per second (Snoek et al., 2012). The exploration margin makes the improvements
# differ by orders of magnitude, and seconds to the first power seldom outweigh that.
_COST_EXPONENT = 2


class SearchContext:
    """The state of the search at one proposal. What it works out is shared by all the techniques that are asked.

    Args:
        unexplored: The points that may still be proposed.
        observations: The trials that have ended.
        pending: The points that are being measured.
        surrogate: The model that the techniques share. Any model is fitted when it is first needed.
        rng: The source of all randomness in this proposal.
        spacing: The fraction of a real parameter's range to keep between a proposal and the best trials.
        cost: The model of a trial's seconds, in a search against the clock.

    Attributes:
        taken: How many points have been proposed or told.
        ranks: The rank of each trial, from 0 for the best.
        best_points: The point of each trial, the best first.
    """

    def __init__(
        self,
        unexplored: Unexplored,
        observations: Observations,
        pending: Sequence[np.ndarray],
        surrogate: Surrogate,
        rng: np.random.Generator,
        spacing: float = 0.0,
        cost: CostModel | None = None,
    ) -> None:
        self.coordinates, self.observations, self.rng = unexplored.coordinates, observations, rng
        self.taken, self.surrogate = unexplored.taken, surrogate
        self._unexplored, self._pending, self._spacing, self._cost = unexplored, pending, spacing, cost
        self._fitted: list[Surrogate] = []
        self._memory = MemoryLimit(self.coordinates, observations, rng) if observations.out_of_memory.any() else None
        # New weights for every proposal spread the trials along a Pareto front.
        self.ranks = observations.ranks(rng.dirichlet(np.ones(observations.objectives)))
        self.best_points = observations.points[np.argsort(self.ranks, kind="stable")]

    def eligible(self, points: np.ndarray) -> np.ndarray:
        """Returns those of any `points` that are valid, new and likely to fit in memory."""
        return self._filter(self._unexplored.among(points, self.rng))

    def sample(self, count: int) -> np.ndarray:
        """Returns at most `count` random eligible points."""
        points = self._filter(self._unexplored.sample(self.rng, count))
        if len(points) or self._memory is None:
            return points
        # So little may fit that uniform draws miss it. These crowd towards the low ends.
        return self.eligible(self.coordinates.at(self.rng.random((count, len(self.coordinates.names))) ** 8))

    def acquisition(self, points: np.ndarray, surrogate: Surrogate) -> np.ndarray:
        """Returns each point's expected improvement. Against the clock, it is divided by a power of its seconds."""
        if not self._fitted and self._cost is not None:
            self._cost.fit(self.observations, self.rng)
        if surrogate not in self._fitted:
            surrogate.process.fit(*self.training_data(surrogate))
            self._fitted.append(surrogate)
        improvement = surrogate.process.expected_improvement(points, surrogate.margin)
        return improvement if self._cost is None else improvement / self._cost.seconds(points) ** _COST_EXPONENT

    def most_promising(self, points: np.ndarray) -> np.ndarray | None:
        """Returns the one of some eligible points that the shared model values most, or None if there is none."""
        return points[self.acquisition(points, self.surrogate).argmax()] if len(points) else None

    def training_data(self, surrogate: Surrogate) -> tuple[np.ndarray, np.ndarray]:
        """Returns the points and targets to fit a model to.

        A pending point is given the mean target (the constant liar strategy), which keeps the next proposal away.
        """
        rows = training_rows(self.ranks, self.rng)
        targets = self.observations.targets(self.ranks, surrogate.warping)[rows]
        points = np.vstack([self.observations.points[rows], *self._pending])
        return points, np.append(targets, np.full(len(self._pending), targets.mean()))

    def _filter(self, points: np.ndarray) -> np.ndarray:
        """Drops the points that lie too near a good trial, and those that are unlikely to fit in memory."""
        if self._spacing:
            # A point is too near if it differs only in real numbers, and in each by no more than the spacing.
            reach = self._spacing * np.array([scale.continuous for scale in self.coordinates.scales])
            new = np.nan_to_num(self.coordinates.fractions(points), nan=-1)
            tried = np.nan_to_num(self.coordinates.fractions(self.best_points[:64]), nan=-1)
            points = points[~(abs(new[:, None] - tried) <= reach).all(axis=2).any(axis=1)]
        return points if self._memory is None else points[self._memory.allows(points)]
