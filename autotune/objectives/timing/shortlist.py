"""Who goes from the search into the finals."""

from collections.abc import Sequence
from itertools import islice

from autotune.objectives.finals import Finals, distinct
from autotune.objectives.guard import QualityGuard
from autotune.objectives.timing.rounds import Candidate
from autotune.records import TrialRecord
from autotune.study.binding import Study
from search_spaces.parameters import Config

ONLY_A_BASELINE = "it is only the baseline for a fixed setting"
BEST_FEW = 4
MOST_OF_A_FRONT = 12
MOST_REJECTED = 12  # candidates that may fail the guard on new inputs before the finals go on without the rest


def pareto_front(trials: Sequence[TrialRecord]) -> list[TrialRecord]:
    """The trials that no other equals or betters in every objective, best in the first objective first."""
    front: list[TrialRecord] = []
    for trial in sorted(trials, key=lambda trial: tuple(trial.scores)):
        if not any(is_no_worse(rival, trial) for rival in front):
            front.append(trial)
    return front


def is_no_worse(first: TrialRecord, second: TrialRecord) -> bool:
    """Returns whether `first` scores at least as well as `second` in every objective."""
    return all(a <= b for a, b in zip(first.scores, second.scores, strict=True))


def best_trials(study: Study, ranked: Sequence[TrialRecord]) -> list[Config]:
    """The trials that deserve a place, in the order in which they are kept when time is short."""
    if not ranked:
        return []
    if len(study.goal.objectives) > 1:
        front = pareto_front(ranked)
        steps = min(len(front), MOST_OF_A_FRONT) - 1
        return [front[round(step * (len(front) - 1) / max(steps, 1))].parameters for step in range(steps + 1)]
    best = [trial.parameters for trial in ranked[:BEST_FEW]]
    # A tie goes to the fewest devices, so the best that needs fewer must get its chance to tie.
    fewest = min(map(study.ranks, best))
    leaner = [each.parameters for each in ranked if each.state == "complete" and study.ranks(each.parameters) < fewest]
    return best + leaner[:1]


def qualified(finals: Finals, guard: QualityGuard | None, configs: Sequence[Config], wanted: int) -> list[Config]:
    """The first `wanted` that the guard lets into the finals."""
    tried = configs[: wanted + MOST_REJECTED]
    return list(islice((each for each in tried if guard is None or guard.qualifies(finals, each)), wanted))


def candidates_of(finals: Finals, shortlist: Sequence[Config], guard: QualityGuard | None) -> list[Candidate]:
    """The shortlist with the incumbents, in the order in which they are measured.

    The reigning winner is first. The default keeps its rank, so that where time runs out in the first round, none that
    did worse in the search wins unopposed. Off the shortlist it is often slow, and comes last.
    """
    default, reigning = finals.study.default, finals.reigning
    candidates = []
    for config in distinct(each for each in (reigning, *shortlist, default) if each is not None):
        candidate = Candidate(config, config == default, config == reigning)
        if config not in shortlist:
            # The default is what the guard falls back on, so it may then win from outside the ranges.
            is_last_resort = guard is not None and candidate.is_default and not shortlist
            if candidate.is_default and finals.study.evaluates and config not in finals.study.space:
                candidate.barred = ONLY_A_BASELINE
            elif config not in finals.study.space and not is_last_resort:
                candidate.barred = "it lies outside this study's ranges; widen them to let it win"
            if guard and not guard.qualifies(finals, config):
                candidate.error = f"misses the guard ({guard.rule.meaning})"
        candidates.append(candidate)
    return candidates
