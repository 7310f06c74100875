"""What the terminal and the report both read from a stored winner, to set it beside the default."""

from collections.abc import Sequence
from typing import Any

from autotune.records import StudyRecord, TrialRecord, Winner
from autotune.winners.question import fixed_values


def default_figures(study: StudyRecord, winner: Winner, trials: Sequence[TrialRecord]) -> dict[str, float]:
    """Returns the default's figures from the measurements that confirmed `winner`. A certificate's come first.

    Exact figures need no finals, so those are read from the default's own trial.
    """
    own = winner.metrics
    if winner.parameters == study.default:
        return dict(own)
    found = next((dict(each.metrics) for each in winner.finalists if each.is_default), {})
    certified = {name.removeprefix("default_"): own[name] for name in own if name.startswith("default_")}
    totals = [study.metrics[name].get("out_of") or "" for name in certified if name in study.metrics]
    found |= {total: own[total] for total in totals if total in own}  # unless the default stopped at its own
    if not winner.finalists and "confidence" not in own:  # neither finals nor a certificate
        found = next((dict(each.metrics) for each in reversed(trials) if each.parameters == study.default), {})
    return found | certified


def chosen_parameters(study: StudyRecord, winner: Winner) -> dict[str, Any]:
    """Returns the winner's parameters that were searched, or that differ from the default's."""
    fixed = fixed_values(study)
    baseline = fixed if study.default is None else study.default
    return {
        name: value
        for name, value in winner.parameters.items()
        if name not in fixed or value != baseline.get(name, value)
    }
