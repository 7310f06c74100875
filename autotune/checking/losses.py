"""Whether a winner has provably lost more than a tolerance, against its stored figure or against the default."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc, stdtrit

from autotune.objectives.timing.intervals import trimmed_mean


@dataclass(frozen=True)
class Loss:
    """By what share a figure is worse than another: 0.2 where it takes 1.2 times as long. A gain is negative."""

    estimate: float
    low: float
    high: float


def loss_of_figure(
    now: Sequence[float], baseline: Sequence[float] | float, sign: int, alpha: float, stored_rounds: int | None = None
) -> Loss:
    """Returns the loss of a timing or an exact figure, with one-sided bounds at level `alpha`.

    Args:
        now: The winner's figure in each round. An exact figure has one round, and no noise.
        baseline: The default's in the same rounds, or the stored figure.
        sign: 1 where lower is better, and otherwise -1.
        alpha: The chance that a bound is wrong.
        stored_rounds: The rounds of which a stored figure is the mean. They are taken to have had today's noise.
    """
    ours, theirs = np.array(now, dtype=float), np.array(baseline, dtype=float)
    in_logs = min(ours.min(), theirs.min()) > 0
    if in_logs:
        gaps = sign * np.log(ours / theirs)
    else:
        gaps = sign * (ours - theirs) / (abs(theirs.mean()) or abs(ours.mean()) or 1.0)
    estimate, margin = float(gaps.mean()), 0.0
    if len(ours) > 1:
        estimate, error, degrees_of_freedom = trimmed_mean(gaps)
        if stored_rounds:
            error *= math.sqrt(1 + len(ours) / stored_rounds)
        margin = float(stdtrit(degrees_of_freedom, 1 - alpha)) * error
    bounds = np.array([estimate, estimate - margin, estimate + margin])
    return Loss(*(np.expm1(bounds.clip(max=700)) if in_logs else bounds).tolist())


def count_has_risen(count: float, units: int, earlier: float, earlier_units: float, tolerance: float) -> float:
    """Returns the p-value for a rate being over 1 + `tolerance` times an earlier one.

    It is the exact conditional test of two Poisson rates: given their sum, the first count is binomial.
    """
    share = units * (1 + tolerance) / (units * (1 + tolerance) + earlier_units)
    return float(bdtrc(round(count) - 1, round(count + earlier), share)) if count else 1.0
