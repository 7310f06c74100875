"""What the trials that ran out of memory say about other points.

Nobody says which parameters cost memory, so the evidence does. A *suspect* is an ordered parameter that was larger, in
a trial that ran out, than in any trial that ran. A suspect may be innocent, so a point under suspicion is only
likely to be held back, and one trial that runs clears the parameter up to its value. A parameter *relieves* memory, as
more devices do, where raising it alone made a trial fit. A point with more of it may escape a witness's fate.
"""

import numpy as np

from autotune.search.models.observations import Observations
from search_spaces.coordinates import Coordinates
from search_spaces.parameters import Choice

_MAX_WITNESSES = 32  # the latest trials that ran out


class MemoryLimit:
    def __init__(self, coordinates: Coordinates, history: Observations, rng: np.random.Generator) -> None:
        self._coordinates = coordinates
        ran = self._sizes(history.points[history.violations < np.inf])
        witnesses = self._sizes(history.points[history.out_of_memory][-_MAX_WITNESSES:])
        larger, smaller = ran[:, None] > witnesses, ran[:, None] < witnesses
        alone = (larger | smaller).sum(axis=2) == 1
        self._relieves = coordinates.ordered & (larger[alone].sum(axis=0) > smaller[alone].sum(axis=0))
        self._witnesses = witnesses[~self._beyond(ran, witnesses).any(axis=0)]
        self._suspects = coordinates.ordered & ~self._relieves & (self._witnesses > ran.max(axis=0, initial=-np.inf))
        # A point that k trials speak against gets through once in (1 + k)² proposals.
        self._tolerance = (1 - rng.random()) ** -0.5 - 1

    def allows(self, points: np.ndarray) -> np.ndarray:
        sizes = self._sizes(points)
        relieved = (self._relieves & (sizes[:, None] > self._witnesses)).any(axis=2, keepdims=True)
        accused = self._suspects & (sizes[:, None] >= self._witnesses) & ~relieved  # point, witness, parameter
        only_larger = (accused | (sizes[:, None] == self._witnesses)).all(axis=2).any(axis=1)
        evidence = np.maximum(accused.sum(axis=1).max(axis=1), self._beyond(sizes, self._witnesses).sum(axis=1))
        return ~only_larger & (evidence <= self._tolerance)

    def _beyond(self, sizes: np.ndarray, witnesses: np.ndarray) -> np.ndarray:
        """Per point and witness: whether the point needs no less in any way, and alike in its unordered choices."""
        sizes = sizes[:, None]
        no_less = np.where(self._relieves, sizes <= witnesses, sizes >= witnesses)
        return np.asarray(np.where(self._coordinates.ordered, no_less, sizes == witnesses).all(axis=2))

    def _sizes(self, points: np.ndarray) -> np.ndarray:
        """Positions that grow with the value, also in a list of numbers that was written from large to small."""
        sizes = points.copy()
        for column, scale in enumerate(self._coordinates.scales):
            values = scale.parameter.values if isinstance(scale.parameter, Choice) else ("",)
            if not any(isinstance(value, str) for value in values):
                sizes[:, column] = np.interp(points[:, column], range(len(values)), np.array(values, dtype=float))
        return np.where(np.isnan(points), -np.inf, sizes)
