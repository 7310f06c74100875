"""A model of how long a trial takes, for a search against the clock."""

import numpy as np

from autotune.search.models.features import Features
from autotune.search.models.gaussian_process import GaussianProcess
from autotune.search.models.observations import Observations, training_rows

_MAX_TRIALS = 64  # the longest ones, and a sample of the rest


class CostModel:
    """A Gaussian process on the logarithm of the trials' seconds. Until one has a known time, all cost the same."""

    def __init__(self, features: Features) -> None:
        self._process = GaussianProcess(features)
        self._fitted = False

    def fit(self, observations: Observations, rng: np.random.Generator) -> None:
        """Learns from the trials whose time is known."""
        known = (observations.seconds > 0) & np.isfinite(observations.seconds)
        self._fitted = bool(known.any())
        if not self._fitted:
            return
        logs = np.log(observations.seconds[known])
        # A failure is no bargain, however soon it comes.
        logs = np.where(observations.violations[known] < np.inf, logs, np.maximum(logs, np.median(logs)))
        rows = training_rows(-logs, rng, _MAX_TRIALS)
        self._process.fit(observations.points[known][rows], logs[rows])

    def seconds(self, points: np.ndarray) -> np.ndarray:
        """Returns the median predicted time of a trial at each point."""
        return np.exp(self._process.mean(points), dtype=float) if self._fitted else np.ones(len(points))
