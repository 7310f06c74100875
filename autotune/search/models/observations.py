"""The trials so far, and their ranking. A score's unit and offset do not matter to it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from autotune.search.outcome import TrialOutcome

MAX_TRAINING_TRIALS = 256
_REFERENCE_TRIALS = 10  # the first ones, which are spread over the space


@dataclass(frozen=True)
class Warping:
    """How scores become targets. Times have a heavy tail, which would hide the gaps among the good trials.

    Attributes:
        rank_share: How much of a target comes from the trial's rank. The rest comes from the logarithm of its regret.
        negligible: What is added to a regret before that, as a fraction of the median regret of the first trials.
    """

    rank_share: float
    negligible: float


class Observations:
    """The points and outcomes of a search's trials, as arrays with a row for each trial."""

    def __init__(self, objectives: int, parameters: int) -> None:
        self.objectives = objectives
        self._table = np.empty((0, 3 + objectives + parameters))  # violation, out of memory, seconds, scores, point
        self._new_rows: list[np.ndarray] = []  # join the table when it is next read, so that resuming copies it once

    def __len__(self) -> int:
        return len(self._table) + len(self._new_rows)

    def add(self, point: np.ndarray, outcome: TrialOutcome) -> None:
        """Records one trial."""
        violation, scores = (np.inf, [np.inf] * self.objectives) if outcome.failed else (0.0, outcome.scores)
        violation = max(violation, min(outcome.violation, 1e300))
        self._new_rows.append(np.array([violation, outcome.out_of_memory, outcome.seconds, *scores, *point], float))

    @property
    def points(self) -> np.ndarray:
        """The point of each trial."""
        return self._columns[:, 3 + self.objectives :]

    @property
    def scores(self) -> np.ndarray:
        """A column for each objective, where lower is better. They are infinite for a failed trial."""
        return self._columns[:, 3 : 3 + self.objectives]

    @property
    def violations(self) -> np.ndarray:
        """How far each trial misses the requirements: 0 if it meets them, and infinite if it failed."""
        return self._columns[:, 0]

    @property
    def out_of_memory(self) -> np.ndarray:
        """Whether each trial ran out of memory."""
        return self._columns[:, 1] > 0

    @property
    def seconds(self) -> np.ndarray:
        """How long each trial took, or 0 where that is not known."""
        return self._columns[:, 2]

    def ranks(self, weights: np.ndarray) -> np.ndarray:
        """Returns each trial's rank, from 0 for the best. Equal trials share their mean rank.

        Trials that meet the requirements come first, then the others by how far they miss (Deb's feasibility rules),
        then the failed ones. Several objectives are joined by `weights` in an augmented Chebyshev scalarisation, as in
        ParEGO, which can favour any point of a Pareto front.
        """
        weighted = np.column_stack([mean_ranks(column) for column in self.scores.T]) * weights
        joined = weighted.max(axis=1) + 0.05 * weighted.sum(axis=1)
        return mean_ranks(mean_ranks(self.violations) * 4 * len(self) + joined)

    def targets(self, ranks: np.ndarray, warping: Warping) -> np.ndarray:
        """Returns the normalised targets that a model is fitted to, where higher is better.

        They are the normal scores of `ranks`. With one objective, those of the feasible trials are moved towards the
        spacing of their log regrets: ranks alone make much of the tiny gains from polishing one parameter, and the
        others are then neglected.
        """
        targets = normal_scores(ranks)
        feasible = (self.violations == 0) & np.isfinite(self.scores[:, 0])
        halves = self.scores[feasible, 0] / 2  # no difference of them overflows
        if self.objectives > 1 or not len(halves) or not np.ptp(halves):
            return targets
        regrets = halves - halves.min()
        reference = np.median(regrets[regrets > 0][:_REFERENCE_TRIALS])
        logs = np.log(regrets + warping.negligible * reference)
        by_regret = np.interp(logs, [logs.min(), logs.max()], [targets[feasible].max(), targets[feasible].min()])
        targets[feasible] = warping.rank_share * targets[feasible] + (1 - warping.rank_share) * by_regret
        return targets

    def improved(self, trial: int) -> bool:
        """Returns whether no trial before this one was at least as good in every objective."""
        violations, violation = self.violations[:trial], self.violations[trial]
        as_good = (violations == violation) & (self.scores[:trial] <= self.scores[trial]).all(axis=1)
        return violation < np.inf and not (as_good | (violations < violation)).any()

    @property
    def _columns(self) -> np.ndarray:
        if self._new_rows:
            self._table, self._new_rows = np.vstack([self._table, *self._new_rows]), []
        return self._table


def mean_ranks(values: np.ndarray) -> np.ndarray:
    """Returns the rank of each value, from 0 for the least. Ties share their mean rank."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right") - 1) / 2


def normal_scores(ranks: np.ndarray) -> np.ndarray:
    """Returns the rank-based inverse normal transform of `ranks`, with the sign turned so that higher is better."""
    return -ndtri((ranks + 0.5) / len(ranks))


def training_rows(ranks: np.ndarray, rng: np.random.Generator, limit: int = MAX_TRAINING_TRIALS) -> np.ndarray:
    """Returns the trials to fit a model to: all of a few, and of many the best and a random sample of the rest."""
    order = np.argsort(ranks, kind="stable")
    if len(order) <= limit:
        return order
    half = limit // 2
    return np.concatenate([order[:half], rng.choice(order[half:], half, replace=False)])
