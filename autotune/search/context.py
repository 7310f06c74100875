"""What every technique sees when it is asked for a proposal."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from autotune.search.models.gaussian_process import GaussianProcess
from autotune.search.models.memory_limit import MemoryLimit
from autotune.search.models.observations import Observations, training_rows
from autotune.search.unexplored import Unexplored
from search_spaces.neighbourhoods import jitter, mutate, one_change


class SearchContext:
    """The state of the search at one proposal. What it works out is shared by all the techniques that are asked.

    Args:
        unexplored: The points that may still be proposed.
        observations: The trials that have ended.
        pending: The points that are being measured.
        process: The surrogate model, which is fitted when it is first needed.
        rng: The source of all randomness in this proposal.
        spacing: The fraction of a real parameter's range to keep between a proposal and the best trials.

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
        process: GaussianProcess,
        rng: np.random.Generator,
        spacing: float = 0.0,
    ) -> None:
        self.coordinates, self.observations, self.rng = unexplored.coordinates, observations, rng
        self.taken = unexplored.taken
        self._unexplored, self._pending, self._process, self._spacing = unexplored, pending, process, spacing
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

    def max_expected_improvement(self, points: np.ndarray) -> np.ndarray | None:
        """Returns the one of some eligible points with the largest expected improvement, or None if there is none."""
        return points[self._fitted.expected_improvement(points).argmax()] if len(points) else None

    @cached_property
    def training_data(self) -> tuple[np.ndarray, np.ndarray]:
        """The points and targets to fit a model to.

        A pending point is given the mean target (the constant liar strategy), which keeps the next proposal away.
        """
        rows = training_rows(self.ranks, self.rng)
        targets = self.observations.targets(self.ranks)[rows]
        points = np.vstack([self.observations.points[rows], *self._pending])
        return points, np.append(targets, np.full(len(self._pending), targets.mean()))

    @cached_property
    def candidates(self) -> np.ndarray:
        """Eligible points for a model to choose from: some around the best trials, and some from anywhere."""
        near = [one_change(self.coordinates, point, self.rng) for point in self.best_points[:4]]
        near.append(mutate(self.coordinates, self.best_points[:2].repeat(128, axis=0), self.rng, changes=2.5))
        if (self.coordinates.sizes[self.coordinates.ordered] > 32).any():
            near.append(jitter(self.coordinates, self.best_points[:4].repeat(64, axis=0), self.rng))
        return np.vstack([self.eligible(np.vstack(near)), self.sample(512)])

    @cached_property
    def _fitted(self) -> GaussianProcess:
        self._process.fit(*self.training_data)
        return self._process

    def _filter(self, points: np.ndarray) -> np.ndarray:
        """Drops the points that lie too near a good trial, and those that are unlikely to fit in memory."""
        if self._spacing:
            # A point is too near if it differs only in real numbers, and in each by no more than the spacing.
            reach = self._spacing * np.array([scale.continuous for scale in self.coordinates.scales])
            new = np.nan_to_num(self.coordinates.fractions(points), nan=-1)
            tried = np.nan_to_num(self.coordinates.fractions(self.best_points[:64]), nan=-1)
            points = points[~(abs(new[:, None] - tried) <= reach).all(axis=2).any(axis=1)]
        return points if self._memory is None else points[self._memory.allows(points)]
