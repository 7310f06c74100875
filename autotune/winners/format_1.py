"""The winners of a database of format 1 that today's finals would not have chosen."""

import math

from autotune.winners.promotion import Entry

# The start of the names of the metrics by which a study of that format could ask for quality.
_QUALITY_METRICS = ("failure", "unconverged", "relative_error", "energy", "second_order")
_SIGNIFICANCE = 0.05


def doubts_about(entry: Entry) -> list[str]:
    """Says how a winner of format 1 may be worse than the default, and how to replace it."""
    study, winner = entry.study, entry.winner
    if study.format > 1 or study.default is None:
        return []
    from search_spaces.expression import Expression

    changed = [
        name
        for name in study.answer_parameters
        if name not in entry.fixed and winner.parameters.get(name) != study.default.get(name)
    ]
    named = [*study.objectives, *(name for text in study.require for name in Expression(text).names)]
    if changed and not any(name.startswith(_QUALITY_METRICS) for name in named):
        return [
            f"release 0.1.0 chose {', '.join(changed)} for {study.name!r} with no guard on the answer, which may be "
            "worse than the default's; run the study again"
        ]
    ours, theirs = winner.metrics.get("failures", 0), winner.metrics.get("default_failures", math.inf)
    is_shown_worse = theirs < ours and winner.metrics.get("paired_p_value", 1) <= _SIGNIFICANCE
    if is_shown_worse and all(name.startswith("failure") for name in study.objectives):
        return [
            f"release 0.1.0 stored a winner for {study.name!r} that had {ours:,.0f} failures where the default had "
            f"{theirs:,.0f}; run the study again with --fresh"
        ]
    return []
