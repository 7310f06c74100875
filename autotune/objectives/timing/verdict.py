"""The result of the finals, in sentences."""

import math
from collections.abc import Mapping

from autotune.errors import StudyFailed, Unmet
from autotune.measuring.failure import OutOfTime
from autotune.objectives.finals import Decision, Finals
from autotune.objectives.timing.device_share import with_device_share
from autotune.objectives.timing.intervals import Lead
from autotune.objectives.timing.judging import Judgement
from autotune.objectives.timing.shortlist import ONLY_A_BASELINE
from autotune.study.binding import Study
from autotune.wording import assignments, figure

_TIES_NAMED = 5


def decision_of(finals: Finals, judgement: Judgement) -> Decision:
    """Raises OutOfTime, StudyFailed or Unmet where the finals have no winner."""
    reigning = next((each for each in judgement.candidates if each.is_reigning), None)
    if reigning and not reigning.samples and not reigning.error:
        raise OutOfTime
    if judgement.winner is None:
        contenders = [each for each in judgement.candidates if each.eligible]
        if not contenders:
            raise Unmet("measured again on new inputs, no candidate kept the answer's quality")
        if all(each.error for each in contenders):
            raise StudyFailed(f"every finalist failed when it was measured again: {contenders[0].error}")
        if not any(each.samples for each in contenders):
            raise OutOfTime
        missed = next(each.error for each in judgement.finalists if each.metrics and each.error)
        raise Unmet(f"measured again on new inputs, every finalist {missed}")
    first, details = judgement.finalists[0], judgement.winner.samples[-1].details
    decision = Decision(first.parameters, first.metrics, _verdict(finals, judgement), judgement.finalists, details)
    return with_device_share(finals.study, decision, [*judgement.candidates, *judgement.controls])


def _verdict(finals: Finals, judgement: Judgement) -> list[str]:
    study, finalists = finals.study, judgement.finalists
    objective = next(iter(study.goal.objectives))
    sentences = [_against_default(study, judgement, objective), *_against_reigning(study, judgement)]
    sentences += _unproven_gain(study, judgement)
    if ties := [each for each in finalists if each.role == "tie" and not each.is_default]:
        listed = "; ".join(assignments(study.searched(each.parameters)) for each in ties[:_TIES_NAMED])
        if len(ties) > _TIES_NAMED:
            listed += f" and {len(ties) - _TIES_NAMED} more"
        sentences.append(f"It ties with {listed}.")
    if len(study.goal.objectives) > 1:
        size = sum(each.role in ("winner", "front") for each in finalists)
        sentences.append(f"Of the {size} on the Pareto front, it is the best at {objective}.")
    for each in finalists:
        if each.role == "failed" and each.error != ONLY_A_BASELINE:
            who = "The reigning winner" if each.parameters == finals.reigning else "The finalist"
            who = "The default" if each.is_default else f"{who} {assignments(study.searched(each.parameters))}"
            sentences.append(f"{who} is out: {(each.error or '').splitlines()[0]}.")
    return sentences


def _against_default(study: Study, judgement: Judgement, objective: str) -> str:
    winner, lead = judgement.winner, judgement.over_default
    assert winner is not None
    result = _figure_of(study, judgement.finalists[0].metrics, objective)
    if study.default is None:
        return f"The best has {result}; there is no default to compare it with."
    if lead is None:
        return f"The best has {result}."
    if winner.is_default:
        remark = ""
        if not study.goal.is_exact and len(judgement.finalists) == 1:
            remark = "; it was the only finalist"
        elif not study.goal.is_exact and len(winner.samples) == 1:
            remark = "; one round of finals can show no gain, so allow more minutes"
        return f"Nothing beats the default, which has {result}{remark}."
    if math.isinf(lead.low):
        return f"The best has {result}. One round of finals cannot compare it with the default; allow more minutes."
    size = _size(study, judgement, lead, "the default")
    if lead.low > 0:
        return f"The winner has {result}, {size}."
    if study.evaluates:
        outcome = "The default is better" if lead.high < 0 else "No difference is shown"
        return f"The setting has {result}, {size}. {outcome}."
    return f"Nothing that can be chosen beats the default. The winner has {result}, {size}."


def _figure_of(study: Study, metrics: Mapping[str, float], objective: str) -> str:
    if objective not in metrics:
        return objective
    text, metric = f"{objective} = {figure(metrics[objective])}", study.goal.metrics.get(objective)
    if metric and metric.out_of and metric.out_of in metrics:
        text += f" in {metrics[metric.out_of]:,.0f} {metric.out_of}"
    return text


def _against_reigning(study: Study, judgement: Judgement) -> list[str]:
    winner, lead = judgement.winner, judgement.over_reigning
    reigning = next((each for each in judgement.candidates if each.is_reigning), None)
    if winner is None or reigning is None or reigning.is_default or lead is None or judgement.missed[reigning]:
        return []
    if winner is reigning:
        return ["The reigning winner stays, since nothing is shown to beat it."]
    whom = f"the reigning winner, {assignments(study.searched(reigning.config))}"
    return [f"It is {_size(study, judgement, lead, whom)}."]


def _unproven_gain(study: Study, judgement: Judgement) -> list[str]:
    winner, best = judgement.winner, judgement.best_estimate
    if winner is None or best is None or best.is_incumbent or not winner.is_incumbent or study.goal.is_exact:
        return []
    return [
        f"{assignments(study.searched(best.config))} measured better, but not by more than the noise. More rounds "
        "could tell: they come with a longer search, and with more minutes."
    ]


def _size(study: Study, judgement: Judgement, lead: Lead, whom: str) -> str:
    if gain := lead.gain:
        size, interval = f"{gain[0]:.3g}× as good as {whom}", f"{gain[1]:.3g}× to {gain[2]:.3g}×"
    else:
        size, interval = f"{figure(lead.estimate)} better than {whom}", f"{figure(lead.low)} to {figure(lead.high)}"
    if study.goal.metric(next(iter(study.goal.objectives))).kind == "exact" and lead.low == lead.high:
        return size
    return f"{size} (95% interval {interval}, corrected for {len(judgement.finalists)} finalists)"
