"""The trials so far, and their ranking. Techniques see ranks only, so a score's sign, unit and spread do not matter."""

import numpy as np

from autotune.search.outcome import Outcome


class History:
    def __init__(self, objectives: int, parameters: int) -> None:
        self.objectives = objectives
        self._rows: list[np.ndarray] = []  # violation, out of memory, the scores, the point
        self._table = np.empty((0, 2 + objectives + parameters))

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, point: np.ndarray, outcome: Outcome) -> None:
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
