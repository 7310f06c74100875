"""Paired intervals for how far one finalist is ahead of another, which hold for all finalists at once."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from autotune.measuring.pooling import pool
from autotune.objectives.timing.racing import values
from autotune.objectives.timing.rounds import Candidate
from autotune.rates import ALPHA
from autotune.study.goal import Goal

TRIMMED = 0.2  # of a timing's rounds at each end


@dataclass(frozen=True)
class Lead:
    """How far one finalist is ahead of another: in logs where all values are positive, else in the metric's units."""

    estimate: float
    low: float
    high: float
    in_logs: bool
    size: float  # of the figures, in the same units, for saying what a share of them is
    mean_disagrees: bool  # the plain means put it behind by more than a standard error, as its own stalls would

    @property
    def gain(self) -> tuple[float, ...] | None:
        """The estimate and its interval as ratios."""
        bounds = (self.estimate, self.low, self.high)
        return tuple(map(math.exp, bounds)) if self.in_logs and max(map(abs, bounds)) < 700 else None

    @property
    def is_shown(self) -> bool:
        return self.low > 0 and not self.mean_disagrees

    def is_within(self, share: float) -> bool:
        """Whether the lead is shown to be no more than this share."""
        return self.high <= (math.log1p(share) if self.in_logs else share * self.size)


def trimmed_mean(values: np.ndarray, trimmed: float = TRIMMED) -> tuple[float, float, int]:
    """Returns the trimmed mean of two or more values, its standard error, and the degrees of freedom."""
    cut = int(trimmed * len(values))
    kept = np.sort(values)[cut : len(values) - cut]
    winsorized = values.clip(kept[0], kept[-1])
    error = math.sqrt(len(values) * winsorized.var() / (len(kept) * (len(kept) - 1)))
    return float(kept.mean()), error, len(kept) - 1


def lead(goal: Goal, objective: str, ahead: Candidate, behind: Candidate, comparisons: int) -> Lead:
    """A paired t interval with Bonferroni's correction.

    For a timing it is Tukey and McLaughlin's interval for the 20% trimmed mean, which a few stalls do not widen. For a
    quantile it is centred on the quantiles of all the rounds' units together.
    """
    kind = goal.metric(objective).kind
    rounds = min(len(ahead.samples), len(behind.samples))
    ours, theirs = (np.array(values(goal, objective, each.samples[:rounds]), dtype=float) for each in (ahead, behind))
    in_logs = bool(min(ours.min(), theirs.min()) > 0)
    differences = goal.sign(objective) * (theirs - ours)
    gaps = goal.sign(objective) * np.log(theirs / ours) if in_logs else differences

    estimate = float(gaps[0])
    if rounds > 1:
        estimate, error, degrees_of_freedom = trimmed_mean(gaps, TRIMMED if kind == "timing" else 0)
        margin = float(stdtrit(degrees_of_freedom, 1 - ALPHA / 2 / comparisons)) * error
        mean_disagrees = bool(differences.mean() < -differences.std(ddof=1) / math.sqrt(rounds))
    else:
        margin, mean_disagrees = (0.0 if kind == "exact" or ahead is behind else math.inf), False
    if goal.metric(objective).quantile:
        first, second = (pool(each.samples[:rounds], goal)[objective] for each in (ahead, behind))
        estimate = goal.sign(objective) * (math.log(second / first) if in_logs else second - first)
    return Lead(estimate, estimate - margin, estimate + margin, in_logs, float(abs(ours.mean())), mean_disagrees)
