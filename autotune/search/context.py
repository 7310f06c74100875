"""What every technique sees when it is asked for a proposal."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from autotune.search.models.gaussian_process import GaussianProcess, merits, telling
from autotune.search.models.memory_limit import MemoryLimit
from autotune.search.models.observations import Observations
from autotune.search.unexplored import Unexplored
from search_spaces.neighbourhoods import jitter, mutate, one_change


class SearchContext:
    def __init__(
        self,
        unexplored: Unexplored,
        history: Observations,
        pending: Sequence[np.ndarray],
        process: GaussianProcess,
        rng: np.random.Generator,
        spacing: float = 0.0,
    ) -> None:
        self._spacing = spacing
        self.coordinates, self.history, self.rng = unexplored.coordinates, history, rng
        self.taken = unexplored.taken
        self._unexplored, self._pending, self._process = unexplored, pending, process
        self._memory = MemoryLimit(self.coordinates, history, rng) if history.out_of_memory.any() else None
        # New weights for every proposal spread the trials along a Pareto front.
        self.ranks = history.ranks(rng.dirichlet(np.ones(history.objectives)))
        self.leaders = history.points[np.argsort(self.ranks, kind="stable")]  # every trial, the best first

    def open(self, points: np.ndarray) -> np.ndarray:
        """Those of any points that are valid, new and likely to fit in memory."""
        return self._fitting(self._apart(self._unexplored.among(points, self.rng)))

    def sample(self, count: int) -> np.ndarray:
        """At most `count` random open points."""
        points = self._fitting(self._apart(self._unexplored.sample(self.rng, count)))
        if len(points) or self._memory is None:
            return points
        # So little may fit that uniform draws miss it. These crowd towards the low ends.
        return self.open(self.coordinates.at(self.rng.random((count, len(self.coordinates.names))) ** 8))

    def most_promising(self, points: np.ndarray) -> np.ndarray | None:
        """The one among some open points that the Gaussian process expects the most of."""
        return points[self._fitted.promise(points).argmax()] if len(points) else None

    @cached_property
    def evidence(self) -> tuple[np.ndarray, np.ndarray]:
        """Points and their merits. One still being measured counts as average, which keeps the next one away."""
        rows = telling(self.ranks, self.rng)
        values = self.history.spaced(merits(self.ranks))[rows]
        points = np.vstack([self.history.points[rows], *self._pending])
        return points, np.append(values, np.full(len(self._pending), values.mean()))

    @cached_property
    def candidates(self) -> np.ndarray:
        """Open points for a model to choose from: some around the leaders, and some from anywhere."""
        near = [one_change(self.coordinates, leader, self.rng) for leader in self.leaders[:4]]
        near.append(mutate(self.coordinates, self.leaders[:2].repeat(128, axis=0), self.rng, changes=2.5))
        if (self.coordinates.sizes[self.coordinates.ordered] > 32).any():
            near.append(jitter(self.coordinates, self.leaders[:4].repeat(64, axis=0), self.rng))
        return np.vstack([self.open(np.vstack(near)), self.sample(512)])

    @cached_property
    def _fitted(self) -> GaussianProcess:
        self._process.fit(*self.evidence)
        return self._process

    def _apart(self, points: np.ndarray) -> np.ndarray:
        """Without those that differ from a good trial only in real numbers, and by less than the spacing."""
        if not self._spacing:
            return points
        reach = self._spacing * np.array([scale.continuous for scale in self.coordinates.scales])
        ours, theirs = (np.nan_to_num(self.coordinates.fractions(p), nan=-1) for p in (points, self.leaders[:64]))
        return points[~(abs(ours[:, None] - theirs) <= reach).all(axis=2).any(axis=1)]

    def _fitting(self, points: np.ndarray) -> np.ndarray:
        return points if self._memory is None else points[self._memory.allows(points)]
