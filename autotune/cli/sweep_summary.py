"""A sweep's result, with a row for each problem."""

from typing import Any

from autotune.cli.printing import print_paragraph, print_table, settings
from autotune.cli.side_by_side import SideBySide
from autotune.cli.winner_summary import INDENT, print_code, print_comparison, print_labelled
from autotune.report.snippet import Catalogue
from autotune.sweep.run import SweepResult, SweptProblem
from autotune.winners.question import asked_by
from autotune.wording import counted, goal_text, hardware_text, shortened

_ERROR_WIDTH = 100


def print_sweep(result: SweepResult, catalogue: Catalogue | None) -> None:
    """Prints each problem's winner beside the default, a verdict on them all, and the code that applies the first."""
    name, won = result.definition.name, {}
    for problem in result.problems:
        if problem.result and problem.result.winner:
            won[problem] = SideBySide(problem.result.stored.study, problem.result.winner, problem.result.stored.trials)
    chosen = {problem: settings(sides.chosen) for problem, sides in won.items()}
    common = next(iter(chosen.values())) if len(set(chosen.values())) == 1 else ""
    if result.joint and (shared := result.shared_winner):
        stored = result.joint.stored
        print_paragraph(f"Winner for all the problems of {name} on {hardware_text(stored.study)}")
        print_comparison(SideBySide(stored.study, shared, stored.trials), shared.verdict)
    elif won:
        first = next(iter(won.values()))
        study = first.study
        table = asked_by([study])[study.id].question.table("problem")
        print_paragraph(f"Winners of {name} on {hardware_text(study)}")
        unswept = settings({key: value for key, value in table.items() if key not in study.swept})
        print_labelled({"Problem": unswept, "Goal": goal_text(first.directions, study.require), "Winner": common})
    else:
        print_paragraph(f"No problem of {name} has a winner.")
    print()
    figures = {problem: _figures(sides) for problem, sides in won.items()}
    titles = dict.fromkeys(title for each in figures.values() for title in each)
    rows = []
    for problem in result.problems:
        own = (None if common else chosen[problem]) if problem in won else _why_none(problem)
        rows.append({**problem.definition.swept_values, **titles, **figures.get(problem, {}), "winner": own})
    print_table(rows, INDENT)
    if not won:
        return
    if not result.shared_winner and (sentence := _verdict(list(won.values()), len(result.problems))):
        print()
        print_paragraph(sentence)
    problem, sides = next(iter(won.items()))
    print_code(sides, catalogue, f"To apply the winner of {problem.label}:")


def _figures(sides: SideBySide) -> dict[str, Any]:
    own, default = sides.winner.metrics, sides.default_metrics
    found: dict[str, Any] = {}
    for name in dict.fromkeys([*sides.objectives, *([sides.count] if sides.count else [])]):
        found[sides.title(name)] = sides.brief(name, own)
        found["default" if name == sides.objectives[0] else f"default_{name}"] = sides.brief(name, default)
    found["comparison"] = sides.outcome
    found |= sides.estimates(own)
    return found | {f"default_{name}": text for name, text in sides.estimates(default).items()}


def _verdict(won: list[SideBySide], problems: int) -> str:
    if not any(sides.outcome for sides in won):
        return ""
    better, worse = (sum(sides.lead == lead for sides in won) for lead in (1, -1))
    sentence = f"The winner beats the default on {better:,} of {counted(problems, 'problem')}"
    if not better:
        sentence = "On no problem is the winner shown to beat the default"
    return f"{sentence}, and loses to it on {worse:,}." if worse else f"{sentence}."


def _why_none(problem: SweptProblem) -> str:
    return shortened(f"none: {problem.reason}", _ERROR_WIDTH) if isinstance(problem.ending, Exception) else "none yet"
