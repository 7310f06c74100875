"""Who won, by how much, and who ties: paired t intervals that hold for all finalists at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from autotune.measuring.pooling import pool
from autotune.measuring.rates import ALPHA
from autotune.objectives.timing.rounds import Entrant
from autotune.records import Finalist
from autotune.study.goal import Goal, unmet

SAME_MEMORY = 1.05


@dataclass(frozen=True)
class Lead:
    """How far one entrant is ahead of another: in logs where all values are positive, else in the metric's units."""

    estimate: float
    low: float
    high: float
    in_logs: bool

    @property
    def gain(self) -> tuple[float, ...] | None:
        bounds = (self.estimate, self.low, self.high)
        return tuple(map(math.exp, bounds)) if self.in_logs and max(map(abs, bounds)) < 700 else None


@dataclass(frozen=True)
class Judgement:
    finalists: Sequence[Finalist]  # the winner first, if there is one
    winner: Entrant | None
    lead: Lead | None  # the winner's over the default


def judge(goal: Goal, entrants: Sequence[Entrant], alpha: float | None = ALPHA) -> Judgement:
    """`alpha` is for the bounds on rates; None where the samples were tuned on."""
    measured = [each for each in entrants if each.error is None and each.samples]
    metrics = {id(each): pool(each.samples, goal, alpha) for each in measured}
    missed = {id(each): unmet(goal.other_requirements, each.config, metrics[id(each)]) for each in measured}
    default = next((each for each in measured if each.is_default), None)
    first = next(iter(goal.objectives))

    def lead(ahead: Entrant, behind: Entrant, objective: str = first) -> Lead:
        return _lead(goal, objective, ahead, behind, comparisons=max(1, len(measured) - 1))

    def dominates(ahead: Entrant, behind: Entrant) -> bool:
        leads = [lead(ahead, behind, objective).estimate for objective in goal.objectives]
        return min(leads) >= 0 and max(leads) > 0

    field = [each for each in measured if each.eligible and not missed[id(each)]]
    if pareto := len(goal.objectives) > 1:
        field = [each for each in field if not any(dominates(other, each) for other in field)]
    field.sort(key=lambda each: goal.sign(first) * float(np.mean(_values(goal, first, each))))
    ties = [each for each in field if lead(field[0], each).low <= 0]
    proven = [each for each in ties if default and lead(each, default).low > 0]
    winner = _leanest(proven or ties, metrics) if ties else None

    def finalist(each: Entrant) -> Finalist:
        if not any(each is other for other in measured):
            return Finalist(each.config, {}, "failed", each.is_default, error=each.error or "there was no time left")
        gain = lead(each, default).gain if default and each is not default else None
        if missed[id(each)]:
            error = f"misses {' and '.join(missed[id(each)])}"
            return Finalist(each.config, metrics[id(each)], "failed", each.is_default, gain, error)
        if each is winner:
            return Finalist(each.config, metrics[id(each)], "winner", each.is_default, gain)
        if pareto and any(each is other for other in field):
            return Finalist(each.config, metrics[id(each)], "front", each.is_default, gain)
        tied = not pareto and winner is not None and lead(winner, each).low <= 0
        return Finalist(each.config, metrics[id(each)], "tie" if tied else "beaten", each.is_default, gain)

    order = ["winner", "front", "tie", "beaten", "failed"]
    finalists = sorted(map(finalist, entrants), key=lambda each: order.index(each.role))
    return Judgement(finalists, winner, lead(winner, default) if winner and default else None)


def _leanest(ties: list[Entrant], metrics: dict[int, dict[str, float]]) -> Entrant:
    """Fewest devices, then least memory, then the default, then the best."""

    def devices(each: Entrant) -> float:
        return count if isinstance(count := each.config.get("devices", 1), int) else 1

    def memory(each: Entrant) -> float:
        return metrics[id(each)].get("peak_memory_bytes", 0.0)

    ties = [each for each in ties if devices(each) == min(map(devices, ties))]
    least = min(map(memory, ties))
    ties = [each for each in ties if memory(each) <= least + abs(least) * (SAME_MEMORY - 1)]
    return next((each for each in ties if each.is_default), ties[0])


def _values(goal: Goal, objective: str, entrant: Entrant) -> np.ndarray:
    return np.array([goal.value(objective, sample.metrics, sample.units) for sample in entrant.samples], dtype=float)


def _lead(goal: Goal, objective: str, ahead: Entrant, behind: Entrant, comparisons: int) -> Lead:
    ours, theirs = _values(goal, objective, ahead), _values(goal, objective, behind)
    in_logs = bool(min(ours.min(), theirs.min()) > 0)
    gaps = goal.sign(objective) * (np.log(theirs / ours) if in_logs else theirs - ours)
    if len(gaps) > 1:
        margin = stdtrit(len(gaps) - 1, 1 - ALPHA / 2 / comparisons) * gaps.std(ddof=1) / math.sqrt(len(gaps))
    else:
        margin = 0.0 if goal.metric(objective).kind == "exact" or ahead is behind else math.inf
    mean = float(gaps.mean())
    return Lead(mean, mean - float(margin), mean + float(margin), in_logs)
