"""Who won the finals, who ties, and who is out."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from scipy.special import stdtrit

from autotune.measuring.pooling import pool, standard_errors
from autotune.objectives.finals import successor
from autotune.objectives.guard import QualityGuard
from autotune.objectives.timing.intervals import Lead, lead
from autotune.objectives.timing.rounds import Candidate
from autotune.rates import ALPHA
from autotune.records import Finalist
from autotune.study.goal import Goal, unmet
from search_spaces.parameters import Config

SAME_SPEED = 0.05  # fewer devices or less memory decide only between settings that are shown to be this close
SAME_MEMORY = 0.05
_ROLES = ["winner", "front", "tie", "beaten", "failed"]


@dataclass(frozen=True)
class Judgement:
    """The outcome of the finals on a timing or an exact figure."""

    candidates: Sequence[Candidate]
    finalists: Sequence[Finalist]  # the winner first, if there is one
    winner: Candidate | None
    over_default: Lead | None  # the winner's lead
    over_reigning: Lead | None
    best_estimate: Candidate | None  # of those that could win, the one that measured best, shown or not
    missed: Mapping[Candidate, Sequence[str]]  # the requirements that each one missed
    controls: Sequence[Candidate] = ()  # measured in the same rounds, to show what more devices alone would give


def judge(
    goal: Goal, candidates: Sequence[Candidate], guard: QualityGuard | None = None, alpha: float | None = ALPHA
) -> Judgement:
    """Chooses the winner among measured candidates, and gives each of the others its role.

    `alpha` is for the bounds on rates. It is None where the samples were tuned on.
    """
    return _Comparison(goal, candidates, guard, alpha).judgement()


def unmet_within(goal: Goal, config: Config, metrics: Mapping[str, float], margins: Mapping[str, float]) -> list[str]:
    """The requirements that would be missed if each figure were off by its margin, in either direction."""
    missed = []
    for requirement in goal.other_requirements:
        names = sorted(requirement.names & margins.keys())
        for signs in itertools.product((1, -1), repeat=len(names)):
            shifted = {name: metrics[name] + sign * margins[name] for name, sign in zip(names, signs, strict=True)}
            if unmet([requirement], config, {**metrics, **shifted}):
                missed.append(requirement.text)
                break
    return missed


class _Comparison:
    def __init__(
        self, goal: Goal, candidates: Sequence[Candidate], guard: QualityGuard | None, alpha: float | None
    ) -> None:
        self._goal, self._candidates, self._guard = goal, candidates, guard
        self._objective = next(iter(goal.objectives))
        self._is_pareto = len(goal.objectives) > 1
        measured = [each for each in candidates if each.error is None and each.samples]
        self._comparisons = max(1, len(measured) - 1)
        self._metrics = {each: pool(each.samples, goal, alpha) for each in measured}
        self._default = next((each for each in measured if each.is_default), None)
        self._reigning = next((each for each in measured if each.is_reigning), None)
        self._missed = {each: self._misses(each) for each in measured}
        can_win = [each for each in measured if each.eligible and not self._missed[each]]
        self._can_win = sorted(can_win, key=lambda each: self._lead(can_win[0], each).estimate)  # best first
        self._front = [each for each in self._can_win if not any(self._dominates(other, each) for other in can_win)]

    def judgement(self) -> Judgement:
        winner = self._winner() if self._can_win else None
        finalists = [replace(self._finalist(each, winner), rounds=len(each.samples)) for each in self._candidates]
        finalists.sort(key=lambda each: _ROLES.index(each.role))
        over_default, over_reigning = (
            self._lead(winner, each) if winner and each else None for each in (self._default, self._reigning)
        )
        best = next(iter(self._can_win), None)
        return Judgement(self._candidates, finalists, winner, over_default, over_reigning, best, self._missed)

    def _winner(self) -> Candidate:
        contenders = self._front if self._is_pareto else self._can_win
        challengers = [each for each in contenders if not each.is_incumbent]
        incumbents = sorted(
            (each for each in self._can_win if each.is_incumbent), key=lambda each: not each.is_reigning
        )
        chosen = successor(
            challengers,
            incumbents,
            beats=lambda first, second: self._lead(first, second).is_shown,
            looks_no_worse=lambda first, second: self._lead(first, second).estimate >= 0,
        )
        equals = [each for each in contenders if each is chosen or self._is_as_good(each, chosen, incumbents)]
        return self._leanest(equals, chosen) if equals else chosen

    def _is_as_good(self, other: Candidate, chosen: Candidate, incumbents: Sequence[Candidate]) -> bool:
        """Whether `other` may stand in for `chosen`: it ties, is shown to be close, and keeps a proven gain."""
        leads = [self._lead(each, other) for each in (chosen, *incumbents)]
        if any(each.low > 0 or not each.is_within(SAME_SPEED) for each in leads):
            return False
        default = self._default
        return not (default and self._lead(chosen, default).is_shown and not self._lead(other, default).is_shown)

    def _leanest(self, equals: list[Candidate], chosen: Candidate) -> Candidate:
        """The fewest devices decide, and then the least memory."""

        def devices(each: Candidate) -> int:
            count = each.config.get("devices", 1)
            return count if isinstance(count, int) else 1

        def memory(each: Candidate) -> float:
            return self._metrics[each].get("peak_memory_bytes", 0.0)

        fewest = min(map(devices, equals))
        equals = [each for each in equals if devices(each) == fewest]
        least = min(map(memory, equals))
        equals = [each for each in equals if memory(each) <= least + abs(least) * SAME_MEMORY]
        return chosen if chosen in equals else equals[0]

    def _misses(self, candidate: Candidate) -> list[str]:
        """A challenger must be inside a noisy bound by a one-sided t interval. For an incumbent, the mean will do."""
        metrics, rounds, margins = self._metrics[candidate], len(candidate.samples), {}
        if not candidate.is_incumbent and rounds > 1:
            quantile = float(stdtrit(rounds - 1, 1 - ALPHA / self._comparisons))
            margins = {name: quantile * error for name, error in standard_errors(candidate.samples, self._goal).items()}
        missed = list(unmet(self._goal.other_requirements, candidate.config, metrics))
        if not missed:
            near = unmet_within(self._goal, candidate.config, metrics, margins)
            missed = [f"{text}, for all that the noise can show" for text in near]
        of_default = self._metrics[self._default] if self._default else {}
        if self._guard and self._guard.is_missed(candidate.config, metrics, of_default):
            missed.append(f"the guard ({self._guard.rule.meaning})")
        return missed

    def _finalist(self, candidate: Candidate, winner: Candidate | None) -> Finalist:
        config, is_default = candidate.config, candidate.is_default
        if candidate not in self._metrics:
            return Finalist(config, {}, "failed", is_default, error=candidate.error or "there was no time left")
        metrics = self._metrics[candidate]
        gain = self._lead(candidate, self._default).gain if self._default and not is_default else None
        if missed := self._missed[candidate]:
            return Finalist(config, metrics, "failed", is_default, gain, f"misses {' and '.join(missed)}")
        if candidate is winner:
            return Finalist(config, metrics, "winner", is_default, gain)
        if self._is_pareto:
            return Finalist(config, metrics, "front" if candidate in self._front else "beaten", is_default, gain)
        if winner and not candidate.eligible and self._lead(candidate, winner).is_shown:
            return Finalist(config, metrics, "failed", is_default, gain, candidate.barred)
        is_tied = winner is not None and self._lead(winner, candidate).low <= 0
        return Finalist(config, metrics, "tie" if is_tied else "beaten", is_default, gain)

    def _lead(self, ahead: Candidate, behind: Candidate, objective: str | None = None) -> Lead:
        return lead(self._goal, objective or self._objective, ahead, behind, self._comparisons)

    def _dominates(self, ahead: Candidate, behind: Candidate) -> bool:
        if not self._is_pareto:
            return False
        leads = [self._lead(ahead, behind, objective).estimate for objective in self._goal.objectives]
        return min(leads) >= 0 and max(leads) > 0
