"""Winners as `autotune best` prints them: a table, JSON, CSV, TOML, or another decoder's keyword arguments."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tomli_w

from autotune.cli.printing import note, print_json, print_table, settings
from autotune.cli.side_by_side import SideBySide
from autotune.exports import csv_text, flat
from autotune.winners.hardware import Target
from autotune.winners.promotion import Entry
from autotune.winners.where import as_options, choices
from autotune.winners.winners_file import entry_json
from autotune.wording import hardware_text, metric_text, printable
from workloads.errors import BadInput


@dataclass(frozen=True)
class WinnerRow:
    """One winner in the output."""

    entry: Entry
    where: Mapping[str, Any]  # what picks its question from among those of its name
    nearest_to: str | None  # the model that was asked for, where this is another's winner

    @property
    def options(self) -> str:
        """`where`, as it is typed on the command line."""
        return as_options(self.where)

    @property
    def heading(self) -> str:
        """The winner's name, question and hardware."""
        question = f"{self.entry.study.name} {self.options}".strip()
        return f"{question} on {self.hardware}"

    @property
    def hardware(self) -> str:
        """What the winner was found on, and whether that only stands in for another model."""
        return hardware_text(self.entry.study) + (f" (nearest to {self.nearest_to})" if self.nearest_to else "")


def winner_rows(entries: Sequence[Entry], every: Sequence[Entry], target: Target | None) -> list[WinnerRow]:
    """Returns a row for each of `entries`, in order. Each `where` sets its question apart among `every` winner's."""
    by_name = defaultdict(list)
    for entry in every:
        by_name[entry.winner.name].append(entry)
    wheres: dict[object, dict[str, Any]] = {}
    for group in by_name.values():
        wheres |= {entry.question: where for entry, where in zip(group, choices(group), strict=True)}
    rows = []
    for entry in entries:
        nearest_to = target.model if target and not target.is_model(entry.winner.device) else None
        rows.append(WinnerRow(entry, wheres[entry.question], nearest_to))
    order = {question: position for position, question in enumerate(wheres)}

    def place(row: WinnerRow) -> tuple[str, int, str, int]:
        study = row.entry.study
        return study.name, order[row.entry.question], study.device, study.device_count

    return sorted(rows, key=place)


def print_winners(rows: Sequence[WinnerRow], form: str, as_json: bool) -> None:
    """Prints `rows` in a format of `autotune best`. With `as_json`, another decoder's keywords come as JSON."""
    if form == "table":
        print_table(_table(rows))
    elif form == "json":
        print_json([_json(row) for row in rows])
    elif form == "csv":
        print(csv_text(flat([_csv(row) for row in rows])), end="")
    elif form == "toml":
        print("\n".join(_toml(row, rows) for row in rows), end="")
    elif as_json:
        print_json(_keywords(rows, form))
    else:
        keywords = _keywords(rows, form)
        print(_comment(rows[0]), *(f"{key}={value!r}," for key, value in keywords.items()), sep="\n")


def _table(rows: Sequence[WinnerRow]) -> list[dict[str, Any]]:
    table = []
    for row in rows:
        winner, study = row.entry.winner, row.entry.study
        sides = SideBySide(study, winner)
        figures = ((name, metric_text(name, winner.metrics, sides.declared(name))) for name in sides.objectives)
        table.append(
            {
                "study": winner.name,
                "hardware": row.hardware,
                "confirmed": winner.created[:10],
                "question": row.options,
                "problem": settings(row.entry.question.table("problem")),
                "result": "; ".join(f"{name} {text}" for name, text in figures if text),
                "against the default": sides.outcome,
                "winner": settings(sides.chosen),
            }
        )
    return table


def _json(row: WinnerRow) -> dict[str, Any]:
    return entry_json(row.entry, row.where) | ({"nearest_to": row.nearest_to} if row.nearest_to else {})


def _csv(row: WinnerRow) -> dict[str, Any]:
    columns = {key: value for key, value in _json(row).items() if key not in ("evidence", "source")}
    return columns | {"where": row.options.replace("--where ", "")}


def _comment(row: WinnerRow) -> str:
    winner = row.entry.winner
    lines = [f"{row.heading}, confirmed {winner.created[:10]}"]
    if problem := row.entry.question.table("problem"):
        lines.append(f"Problem: {settings(problem)}")
    return "\n".join(f"# {printable(line)}" for line in (*lines, *winner.verdict))


def _toml(row: WinnerRow, rows: Sequence[WinnerRow]) -> str:
    """Plain lines for a lone winner. Otherwise a table by name and model, and by question and count if they differ."""
    study = row.entry.study
    table: dict[str, Any] = dict(row.entry.winner.parameters)
    if len(rows) > 1:
        alike = [other.entry for other in rows if other.entry.study.name == study.name]
        if len({(entry.question, entry.study.device) for entry in alike}) < len(alike):
            table = {f"{study.device_count} devices": table}
        if len({entry.question for entry in alike}) > 1:
            table = {printable(row.options): table}
        table = {printable(study.name): {study.device: table}}
    return f"{_comment(row)}\n{tomli_w.dumps(table)}"


def _keywords(rows: Sequence[WinnerRow], dialect: str) -> dict[str, Any]:
    from workloads.relay.interop.keywords import keywords_for

    if not (relays := [row for row in rows if row.entry.winner.workload == "relay"]):
        workload = rows[0].entry.winner.workload
        raise BadInput(f"--format {dialect} is for the relay workload, not {workload}; use toml or json")
    if len(rows) > 1:
        raise BadInput(
            f"--format {dialect} takes one winner; pick it with STUDY, --where, --device-model or --devices: "
            + "; ".join(row.heading for row in relays)
        )
    with warnings.catch_warnings(record=True, action="always") as caught:
        keywords = keywords_for(dialect, rows[0].entry.winner.parameters)
    for warning in caught:
        note(f"warning: {warning.message}")
    return keywords
