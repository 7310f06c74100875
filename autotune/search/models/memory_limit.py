"""A memory limit, inferred from the trials that ran out of memory (the *failures*).

Nobody declares which parameters cost memory. A failure's *likely causes* are the ordered parameters that were larger
in it than in any trial that ran. That may be chance, so a point that is as large is only held back with some
probability, and one trial that runs clears the parameter up to its value. A parameter *relieves* memory, as more
devices do, where raising it alone made a trial fit. A failure says nothing about a point with more of that.
"""

import numpy as np

from autotune.search.models.observations import Observations
from search_spaces.coordinates import Coordinates
from search_spaces.parameters import Choice

_MAX_FAILURES = 32  # the latest trials that ran out


class MemoryLimit:
    """The limit for one proposal. `rng` draws how much evidence against a point is tolerated this time."""

    def __init__(self, coordinates: Coordinates, observations: Observations, rng: np.random.Generator) -> None:
        self._coordinates = coordinates
        ran = self._sizes(observations.points[observations.violations < np.inf])
        failures = self._sizes(observations.points[observations.out_of_memory][-_MAX_FAILURES:])
        larger, smaller = ran[:, None] > failures, ran[:, None] < failures
        one_differs = (larger | smaller).sum(axis=2) == 1
        self._relieves = coordinates.ordered & (larger[one_differs].sum(axis=0) > smaller[one_differs].sum(axis=0))
        # A failure was an accident if a trial that needs no less has run.
        self._failures = failures[~self._needs_no_less(ran, failures).any(axis=0)]
        self._causes = coordinates.ordered & ~self._relieves & (self._failures > ran.max(axis=0, initial=-np.inf))
        # A point that k trials speak against gets through once in (1 + k)² proposals.
        self._tolerance = (1 - rng.random()) ** -0.5 - 1

    def allows(self, points: np.ndarray) -> np.ndarray:
        """Returns, for each point, whether it may be proposed."""
        sizes = self._sizes(points)
        relieved = (self._relieves & (sizes[:, None] > self._failures)).any(axis=2, keepdims=True)
        as_large = self._causes & (sizes[:, None] >= self._failures) & ~relieved  # point, failure, parameter
        only_larger = (as_large | (sizes[:, None] == self._failures)).all(axis=2).any(axis=1)
        evidence = np.maximum(as_large.sum(axis=1).max(axis=1), self._needs_no_less(sizes, self._failures).sum(axis=1))
        return ~only_larger & (evidence <= self._tolerance)

    def _needs_no_less(self, sizes: np.ndarray, failures: np.ndarray) -> np.ndarray:
        """Returns, by point and failure, whether the point is no smaller in any way and has its unordered choices."""
        sizes = sizes[:, None]
        no_less = np.where(self._relieves, sizes <= failures, sizes >= failures)
        return np.asarray(np.where(self._coordinates.ordered, no_less, sizes == failures).all(axis=2))

    def _sizes(self, points: np.ndarray) -> np.ndarray:
        """Returns positions that grow with the value, even in a list of numbers written from large to small."""
        sizes = points.copy()
        for column, scale in enumerate(self._coordinates.scales):
            choice = scale.parameter
            if isinstance(choice, Choice) and not any(isinstance(value, str) for value in choice.values):
                sizes[:, column] = np.interp(points[:, column], range(choice.size), np.array(choice.values, float))
        return np.where(np.isnan(points), -np.inf, sizes)
