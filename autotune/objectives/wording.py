"""Results in sentences."""

import math
from collections.abc import Mapping
from decimal import ROUND_CEILING, Decimal

from autotune.objectives.count.plan import Terms
from autotune.objectives.timing.judging import Judgement
from autotune.study.binding import Study
from search_spaces.parameters import Config


def settings(config: Config) -> str:
    return ", ".join(
        f"{name}={value:.4g}" if type(value) is float else f"{name}={value}" for name, value in config.items()
    )


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def duration(seconds: float) -> str:
    return "under a minute" if seconds < 45 else f"about {round(seconds / 60):,} minute{'s' * (seconds >= 90)}"


def bound(rate: float) -> str:
    """Two digits, rounded up so that it stays a bound."""
    exact = Decimal(rate)
    return f"{exact.quantize(Decimal(1).scaleb(exact.adjusted() - 1), ROUND_CEILING):.1e}"


def finals_verdict(study: Study, judgement: Judgement) -> list[str]:
    assert judgement.winner is not None
    finalists, objective = judgement.finalists, next(iter(study.goal.objectives))
    sentences = [_against_default(study, judgement, objective)]
    if ties := [each for each in finalists if each.role == "tie" and not each.is_default]:
        listed = "; ".join(settings(study.searched(each.parameters)) for each in ties[:5])
        sentences.append(f"It ties with {listed}{f' and {len(ties) - 5} more' * (len(ties) > 5)}.")
    if len(study.goal.objectives) > 1:
        size = sum(each.role in ("winner", "front") for each in finalists)
        sentences.append(f"Of the {size} on the Pareto front, it is the best at {objective}.")
    for each in finalists:
        if each.role == "failed":
            who = "The default" if each.is_default else f"The finalist {settings(study.searched(each.parameters))}"
            sentences.append(f"{who} is out: {(each.error or '').splitlines()[0]}.")
    return sentences


def _against_default(study: Study, judgement: Judgement, objective: str) -> str:
    winner, lead = judgement.winner, judgement.lead
    assert winner is not None
    value = judgement.finalists[0].metrics.get(objective)
    result = objective if value is None else f"{objective} = {figure(value)}"
    if lead is None:
        lacking = "; there is no default to compare it with" * (study.default is None)
        return f"The best has {result}{lacking}."
    if winner.is_default:
        alone = "; it was the only finalist" * (len(judgement.finalists) == 1 and not study.goal.is_exact)
        few = "; one round of finals can show no gain, so allow more minutes" * (
            len(winner.samples) == 1 and not alone and not study.goal.is_exact
        )
        return f"Nothing beats the default, which has {result}{alone}{few}."
    if math.isinf(lead.low):
        return f"The best has {result}. One round of finals cannot compare it with the default; allow more minutes."
    if gain := lead.gain:
        size, interval = f"{gain[0]:.3g}× as good as the default", f"{gain[1]:.3g}× to {gain[2]:.3g}×"
    else:
        size, interval = (
            f"{figure(lead.estimate)} better than the default",
            f"{figure(lead.low)} to {figure(lead.high)}",
        )
    if not study.goal.is_exact:
        size += f" (95% interval {interval}, corrected for {len(judgement.finalists)} finalists)"
    if lead.low > 0:
        return f"The winner has {result}, {size}."
    return f"Nothing that can be chosen beats the default. The winner has {result}, {size}."


def certificate_verdict(terms: Terms, metrics: Mapping[str, float], upper: float) -> list[str]:
    count, noun, metric = terms.count, terms.noun, terms.goal.metric(terms.count)
    seen = f"{metrics[count]:,.0f} in {terms.units:,} {noun}"
    sentences = [f"{count.capitalize()}: {seen}: below {bound(upper)} at {terms.confidence}."]
    if (per_round := metrics.get(f"{metric.rate}_per_round_upper")) is not None:
        sentences.append(f"Per round, over {metric.rounds}, that is below {bound(per_round)}.")
    if f"default_{count}" in metrics:
        sentence = f"The default had {metrics[f'default_{count}']:,.0f} on the same {noun}"
        if "paired_p_value" in metrics:
            ours, theirs, p = (
                metrics[f"only_winner_{count}"],
                metrics[f"only_default_{count}"],
                metrics["paired_p_value"],
            )
            outcome = (
                "no difference is shown" if p > 0.05 else f"the {'winner' if ours < theirs else 'default'} is better"
            )
            sentence += (
                f"; {theirs:,} were its alone and {ours:,} the winner's: {outcome} (paired exact test, p = {p:.2g})"
            )
        sentences.append(f"{sentence}.")
    if metric.floor and (floor := metrics.get(metric.floor)):
        sentences.append(floor_sentence(terms, floor))
    if terms.number > 1:
        sentences.append(f"This was attempt {terms.number}, with new {noun} and a smaller share of the 5%.")
    return [*sentences, "The bound holds for exactly these parameters, and for no others."]


def floor_sentence(terms: Terms, floor: float) -> str:
    name = terms.goal.metric(terms.count).floor or ""
    meaning = terms.goal.metric(name).help.rstrip(".")
    return f"{floor:,.0f} of its {terms.count} are a floor ({name}{f': {meaning}' if meaning else ''})."
