"""One winner in full, as `run` and `best` print it: beside the default, with its verdict and the code to apply it."""

from collections.abc import Mapping, Sequence
from typing import Any

from autotune.cli.printing import NumberText, cell, print_paragraph, print_table, settings
from autotune.cli.side_by_side import SideBySide
from autotune.report.snippet import Catalogue, snippet
from autotune.winners.question import asked_by, fixed_values
from autotune.wording import goal_text, hardware_text, printable, words

INDENT = "  "
_MISSING = "-"


def print_summary(sides: SideBySide, catalogue: Catalogue | None) -> None:
    """Prints all that a reader needs of one winner. `catalogue` says how it is looked up."""
    study, winner = sides.study, sides.winner
    print_paragraph(f"Winner of {study.name} on {hardware_text(study)}, confirmed {winner.created[:10]}")
    print_comparison(sides, winner.verdict)
    print_code(sides, catalogue, "To apply it:")


def print_comparison(sides: SideBySide, verdict: Sequence[str]) -> None:
    """Prints the question, the table of the winner and the default, and the verdict."""
    question = asked_by([sides.study])[sides.study.id].question
    chosen = sides.chosen
    pinned = {name: value for name, value in sides.winner.parameters.items() if name in question.table("parameters")}
    print_labelled(
        {
            "Problem": settings(question.table("problem")),
            "Pinned": settings({name: value for name, value in pinned.items() if name not in chosen}),
            "Goal": goal_text(sides.directions, sides.study.require),
        }
    )
    print()
    print_table(_rows(sides, chosen), INDENT)
    if len(sides.objectives) > 1:
        print("\nThe Pareto front, as the finals measured it:")
        print_table(_front(sides, chosen), INDENT)
    if pairs := sides.pairs:
        units, *events = (NumberText(f"{each:,.0f}") for each in pairs)
        print()
        print_paragraph(f"{words(sides.count or '').capitalize()} on the same {units} {sides.noun}:")
        print_table([dict(zip(("both", "only the default", "only the winner"), events, strict=True))], INDENT)
    print()
    for number, sentence in enumerate(verdict):
        print_paragraph(sentence, f"{INDENT}- " if number else "")


def print_labelled(texts: Mapping[str, str]) -> None:
    """Prints each text that is not empty after its label, all in line."""
    for label, text in texts.items():
        if text:
            print_paragraph(text, f"{label}:".ljust(max(map(len, texts)) + 2))


def print_code(sides: SideBySide, catalogue: Catalogue | None, heading: str) -> None:
    """Prints the code that applies a winner. It is neither indented nor wrapped, so that it can be pasted."""
    print()
    print_paragraph(heading)
    print("", *map(printable, snippet(sides.study, sides.winner, catalogue).splitlines()), sep="\n")


def _rows(sides: SideBySide, chosen: Mapping[str, Any]) -> list[dict[str, str]]:
    title = "winner (the default)" if sides.is_default else "winner"
    configs, figures = {title: sides.winner.parameters}, {title: sides.winner.metrics}
    if sides.study.default is not None and not sides.is_default:
        configs["default"], figures["default"] = sides.study.default, sides.default_metrics
    rows = [
        {"": name} | {title: cell(each.get(name, "inactive")) for title, each in configs.items()} for name in chosen
    ]
    rows += sides.rows(sides.shown, figures)
    for name in sides.estimates(sides.winner.metrics):
        rows.append({"": name} | {title: sides.estimates(each).get(name, "") for title, each in figures.items()})
    return [{"": row[""]} | {title: row.get(title) or _MISSING for title in figures} for row in rows]


def _front(sides: SideBySide, chosen: Mapping[str, Any]) -> list[dict[str, Any]]:
    front = [each for each in sides.winner.finalists if each.role in ("winner", "front")]
    fixed = fixed_values(sides.study)
    rows: list[dict[str, Any]] = [{} for _ in front]
    for name in sides.objectives:
        for row, text in zip(rows, sides.distinct_texts(name, [each.metrics for each in front]), strict=True):
            row[name] = NumberText(text)
    for row, each in zip(rows, front, strict=True):
        row["parameters"] = settings({k: v for k, v in each.parameters.items() if k in chosen or k not in fixed})
    return rows
