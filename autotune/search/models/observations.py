"""The trials so far, and their ranking. A score's unit and offset do not matter to it."""

import numpy as np

from autotune.search.outcome import TrialOutcome

_YARDSTICK_TRIALS = 10  # the first ones, which are spread over the space
_NEGLIGIBLE = 0.1  # of the distance from their median to the best


class Observations:
    def __init__(self, objectives: int, parameters: int) -> None:
        self.objectives = objectives
        self._rows: list[np.ndarray] = []  # violation, out of memory, the scores, the point
        self._table = np.empty((0, 2 + objectives + parameters))

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, point: np.ndarray, outcome: TrialOutcome) -> None:
        violation, scores = (np.inf, [np.inf] * self.objectives) if outcome.failed else (0.0, outcome.scores)
        violation = max(violation, min(outcome.violation, 1e300))
        self._rows.append(np.array([violation, outcome.out_of_memory, *scores, *point], dtype=float))

    @property
    def points(self) -> np.ndarray:
        return self._columns[:, 2 + self.objectives :]

    @property
    def scores(self) -> np.ndarray:
        return self._columns[:, 2 : 2 + self.objectives]

    @property
    def violations(self) -> np.ndarray:
        """Infinite for a failed trial."""
        return self._columns[:, 0]

    @property
    def out_of_memory(self) -> np.ndarray:
        return self._columns[:, 1] > 0

    def ranks(self, weights: np.ndarray) -> np.ndarray:
        """From 0 for the best; equal trials share their mean rank.

        Trials that meet the requirements come first, then the others by how far they miss, then the failed ones.
        Several objectives are joined by `weights` (augmented Chebyshev), which can favour any point of a Pareto front.
        """
        weighted = np.column_stack([mean_ranks(column) for column in self.scores.T]) * weights
        joined = weighted.max(axis=1) + 0.05 * weighted.sum(axis=1)
        return mean_ranks(mean_ranks(self.violations) * 4 * len(self) + joined)

    def spaced(self, merits: np.ndarray) -> np.ndarray:
        """`merits`, with those of the good trials moved halfway to the spacing of their scores' logarithms.

        Ranks alone make much of the tiny gains from polishing one parameter, and the others are then neglected.
        """
        good = (self.violations == 0) & np.isfinite(self.scores[:, 0])
        halves = self.scores[good, 0] / 2  # no difference of them overflows
        if self.objectives > 1 or not len(halves) or not (losses := halves - halves.min()).any():
            return merits
        yardstick = np.median(losses[losses > 0][:_YARDSTICK_TRIALS])
        logs = np.log(losses + _NEGLIGIBLE * yardstick)
        spaced = merits.copy()
        spaced[good] += np.interp(logs, [logs.min(), logs.max()], [merits[good].max(), merits[good].min()])
        spaced[good] /= 2
        return spaced

    def improved(self, trial: int) -> bool:
        """Whether no earlier trial was at least as good in every objective."""
        violations, violation = self.violations[:trial], self.violations[trial]
        as_good = (violations == violation) & (self.scores[:trial] <= self.scores[trial]).all(axis=1)
        return violation < np.inf and not (as_good | (violations < violation)).any()

    @property
    def _columns(self) -> np.ndarray:
        if (known := len(self._table)) < len(self._rows):
            self._table = np.vstack([self._table, *self._rows[known:]])
        return self._table


def mean_ranks(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right") - 1) / 2
