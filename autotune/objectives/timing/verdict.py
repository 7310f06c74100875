"""The result of the finals, in sentences."""

import math
from functools import partial

from autotune.errors import StudyFailed, Unmet
from autotune.measuring.failure import OutOfTime
from autotune.objectives.finals import Decision, Finals
from autotune.objectives.timing.device_share import with_device_share
from autotune.objectives.timing.intervals import Lead
from autotune.objectives.timing.judging import Judgement
from autotune.objectives.timing.shortlist import ONLY_A_BASELINE
from autotune.study.binding import Study
from autotune.wording import assignments, factor_text, plain_name, quantity, rate_text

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
        sentences.append(f"Of the {size} on the Pareto front, it is the best in {objective}.")
    for each in finalists:
        if each.role == "failed" and each.error != ONLY_A_BASELINE:
            who = "The reigning winner" if each.parameters == finals.reigning else "The finalist"
            who = "The default" if each.is_default else f"{who} {assignments(study.searched(each.parameters))}"
            sentences.append(f"{who} is out: {(each.error or '').splitlines()[0]}.")
    return sentences


def _against_default(study: Study, judgement: Judgement, objective: str) -> str:
    winner, lead = judgement.winner, judgement.over_default
    assert winner is not None
    metrics = judgement.finalists[0].metrics
    name = plain_name(objective, metrics)
    result = f"{name} = {study.goal.text(name, metrics)}"
    if study.default is None:
        return f"The winner has {result}; there is no default to compare it with."
    if lead is None:
        return f"The winner has {result}."
    if winner.is_default:
        remark = ""
        if not study.goal.is_exact and len(judgement.finalists) == 1:
            remark = "; it was the only finalist"
        elif not study.goal.is_exact and len(winner.samples) == 1:
            remark = "; one round of finals can show no gain, so allow more minutes"
        return f"Nothing beats the default{remark}."
    if math.isinf(lead.low):
        return "One round of finals cannot compare the winner with the default; allow more minutes."
    size = _size(study, judgement, lead, "the default")
    if lead.low > 0:
        return f"The winner is {size}."
    if study.evaluates:
        outcome = "The default is better" if lead.high < 0 else "No difference is shown"
        return f"{outcome}: the setting is {size}."
    return f"No setting that the study allows beats the default: the winner is {size}."


def _against_reigning(study: Study, judgement: Judgement) -> list[str]:
    winner, lead = judgement.winner, judgement.over_reigning
    reigning = next((each for each in judgement.candidates if each.is_reigning), None)
    if winner is None or reigning is None or reigning.is_default or lead is None or judgement.missed[reigning]:
        return []
    if winner is reigning:
        return ["The reigning winner stays, since nothing is shown to beat it."]
    whom = f"the reigning winner ({assignments(study.searched(reigning.config))})"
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
    """Writes a lead, as in "1.87× as fast as the default (95% interval: 1.80× to 1.94×)"."""
    name = plain_name(next(iter(study.goal.objectives)), judgement.finalists[0].metrics)
    metric = study.goal.metric(name)
    if gain := lead.gain:
        estimate, low, high = (f"{factor_text(each)}×" for each in gain)
        is_speed = name == "seconds" or name.endswith("_per_second")
        size = f"{estimate} as fast as {whom}" if is_speed else f"{estimate} as good as {whom} in {name}"
    else:
        written = rate_text if metric.kind == "count" else partial(quantity, name, unit=metric.unit)
        sign, side = (1, "ahead of") if lead.estimate >= 0 else (-1, "behind")
        low, high = map(written, sorted([sign * lead.low, sign * lead.high]))
        size = f"{written(abs(lead.estimate))} {side} {whom}" if lead.estimate else f"level with {whom}"
        size += f" in the rate of {name}" if metric.kind == "count" else f" in {name}"
    return size if low == high else f"{size} (95% interval: {low} to {high})"
