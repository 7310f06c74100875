"""A sweep's result as a table with a row for each problem."""

from typing import Any

from autotune.rates import estimate_names
from autotune.sweep.run import Problem, SweepResult
from autotune.wording import assignments, gain_text, shortened

_ERROR_WIDTH = 100


def problem_rows(result: SweepResult) -> list[dict[str, Any]]:
    """Returns the swept values, the winner's figures beside the default's, and its settings or why there are none."""
    figures = [_figures(problem) for problem in result.problems]
    names = dict.fromkeys(name for each in figures for name in each)
    return [
        {**problem.definition.swept_values, **names, **own, "winner": _settings(problem)}
        for problem, own in zip(result.problems, figures, strict=True)
    ]


def _figures(problem: Problem) -> dict[str, Any]:
    if problem.result is None or (winner := problem.result.winner) is None:
        return {}
    goal = problem.result.study.goal
    names = list(goal.objectives)
    if goal.count:
        out_of = goal.metric(goal.count).out_of
        names += [goal.count, out_of or goal.count, f"default_{goal.count}", f"default_{out_of}"]
    found: dict[str, Any] = {name: winner.metrics[name] for name in names if name in winner.metrics}
    if not goal.minimizes_count and (gain := winner.gain):
        found["gain"] = gain_text(gain)
    for estimate, low, high in (estimate_names(goal.metrics[count]) for count in goal.estimable):
        for prefix in ("", "default_"):
            if prefix + estimate in winner.metrics:
                figures = (winner.metrics[prefix + name] for name in (estimate, low, high))
                found[prefix + estimate] = "{:.1e} ({:.1e} to {:.1e})".format(*figures)
    return found


def _settings(problem: Problem) -> str:
    if problem.result and problem.result.winner:
        return assignments(problem.result.study.searched(problem.result.winner.parameters))
    if isinstance(problem.ending, Exception):
        return shortened(f"none: {problem.reason}", _ERROR_WIDTH)
    return "none yet"
