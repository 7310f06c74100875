"""`autotune best`: the confirmed winners, by question and hardware."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autotune.cli.listing import DeviceModel, chosen_format, note, print_table, printable, settings
from autotune.cli.options import Db, Json, print_json
from workloads.errors import BadInput

if TYPE_CHECKING:
    from autotune.records import Winner
    from autotune.winners.hardware import Target
    from autotune.winners.lookup import Candidates
    from autotune.winners.promotion import Entry

_HASH_DIGITS = 8


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    TOML = "toml"
    RELAY_BP = "relay-bp"
    PELAGOS = "pelagos"
    CUDAQ = "cudaq"


_LISTS = (Format.TABLE, Format.JSON, Format.CSV)  # the rest are settings for a program, and never empty


@dataclass(frozen=True)
class _Row:
    entry: "Entry"
    where: Mapping[str, Any]  # what picks its question from among those of its name
    nearest_to: str | None

    @property
    def options(self) -> str:
        from autotune.winners.where import as_options

        return as_options(self.where)


def best(
    study: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="A study's file or name.", show_default="all")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE",
            help="Only this question, by a problem's key, a pinned parameter or objective; repeatable.",
            show_default=False,
        ),
    ] = None,
    db: Db = None,
    as_json: Json = False,
    form: Annotated[
        Format | None,
        typer.Option(
            "--format",
            case_sensitive=False,
            metavar="FORMAT",
            help="table, json, csv or toml; or a relay winner as keyword arguments of relay-bp, pelagos or cudaq.",
            show_default="table",
        ),
    ] = None,
    device_model: DeviceModel = None,
    devices: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only the winner for a job with so many devices.")
    ] = None,
    problem: Annotated[
        str, typer.Option(metavar="HASH", help="Only this problem, as the table names it.", show_default=False)
    ] = "",
    nearest: Annotated[
        bool, typer.Option("--nearest", help="Where the model has no winner, take that of the model most like it.")
    ] = False,
) -> None:
    """Show the reigning winner of each question on each kind of hardware."""
    from autotune.exports import csv_text, flat
    from autotune.store.reader import Reader
    from autotune.winners.hardware import Target
    from autotune.winners.lookup import COMMAND_LINE, Candidates, cautions, study_file
    from autotune.winners.promotion import current_entries
    from autotune.winners.where import parse_options

    if form in (None, *_LISTS, Format.TOML):
        form = chosen_format(form, as_json, Format)
    asked = parse_options(where or [])
    with Reader(db) as reader:
        name = None if study is None else reader.named(study)[0].name
        winners = reader.winners(name)  # first, so that no winner's study can be missing
        studies = reader.studies(name)
    what = reader.shown if name is None else f"{name!r} in {reader.shown}"
    target = Target.of(device_model or "auto", devices) if device_model or nearest else None
    rows = []
    if winners:
        every = Candidates(what, current_entries(studies, _of_problem(winners, problem, what)), COMMAND_LINE)
        candidates = every.asked(asked, study_file(study, name) if study and name else None)
        if target:
            candidates = candidates.on_model(target, nearest=nearest)
        entries = _chosen(candidates, target, devices, for_a_program=form not in _LISTS and study is not None)
        rows = _rows(entries, every.entries, target)
    elif form in _LISTS:
        note(f"{what} has no confirmed winner yet; run a study to its end")
    else:
        raise BadInput(f"{what} has no confirmed winner yet; run a study to its end")
    for caution in dict.fromkeys(caution for row in rows for caution in cautions(row.entry, target)):
        note(f"Warning: {caution}")

    if form is Format.TABLE:
        print_table(_table(rows))
    elif form is Format.JSON:
        print_json([_json(row) for row in rows])
    elif form is Format.CSV:
        print(csv_text(flat([_json(row) | {"where": row.options.replace("--where ", "")} for row in rows])), end="")
    elif form is Format.TOML:
        print("\n".join(_toml(row, rows) for row in rows), end="")
    elif as_json:
        print_json(_keywords(rows, str(form)))
    else:
        keywords = _keywords(rows, str(form))
        print(_comment(rows[0]), *(f"{key}={value!r}," for key, value in keywords.items()), sep="\n")


def _of_problem(winners: Sequence["Winner"], problem: str, what: str) -> list["Winner"]:
    found = [winner for winner in winners if winner.problem_hash.startswith(problem)]
    if winners and not found:
        known = ", ".join(sorted({winner.problem_hash[:_HASH_DIGITS] for winner in winners}))
        raise BadInput(f"{what} has no winner for the problem {problem!r}; use one of: {known}")
    return found


def _chosen(
    candidates: "Candidates", target: "Target | None", devices: int | None, for_a_program: bool
) -> list["Entry"]:
    """A list has every question. Settings for a program have one winner a model: the one that Python would get."""
    from autotune.winners.hardware import Target
    from autotune.winners.promotion import for_count

    groups: dict[tuple[str | None, object], list[Entry]] = defaultdict(list)
    for entry in candidates.entries:
        if for_a_program:
            groups[None if target else entry.winner.device, None].append(entry)
        else:
            groups[entry.winner.device, entry.question].append(entry)
    count = target.count if target else devices
    chosen = []
    for group in groups.values():
        if for_a_program:
            chosen.append(replace(candidates, entries=group).single(target or Target.of(group[0].winner.device, count)))
        else:
            chosen += group if count is None else [for_count(group, count)]
    return chosen


def _rows(entries: Sequence["Entry"], every: Sequence["Entry"], target: "Target | None") -> list[_Row]:
    from autotune.winners.where import choices

    by_name = defaultdict(list)
    for entry in every:
        by_name[entry.winner.name].append(entry)
    wheres: dict[object, dict[str, Any]] = {}
    for group in by_name.values():
        wheres |= {entry.question: where for entry, where in zip(group, choices(group), strict=True)}
    rows = []
    for entry in entries:
        nearest_to = target.model if target and not target.is_model(entry.winner.device) else None
        rows.append(_Row(entry, wheres[entry.question], nearest_to))
    order = {question: position for position, question in enumerate(wheres)}

    def place(row: _Row) -> tuple[str, int, str, int]:
        study = row.entry.study
        return study.name, order[row.entry.question], study.device, study.device_count

    return sorted(rows, key=place)


def _device(row: _Row) -> str:
    return row.entry.winner.device + (f" (nearest to {row.nearest_to})" if row.nearest_to else "")


def _table(rows: Sequence[_Row]) -> list[dict[str, Any]]:
    table = []
    for row in rows:
        winner, study = row.entry.winner, row.entry.study
        searched = {name: value for name, value in winner.parameters.items() if name not in row.entry.fixed}
        result = {name: winner.metrics[name] for name in study.objectives if name in winner.metrics}
        table.append(
            {
                "study": winner.name,
                **({"question": row.options} if any(other.where for other in rows) else {}),
                "problem": winner.problem_hash[:_HASH_DIGITS],
                "device": _device(row),
                "devices": study.device_count,
                "confirmed": winner.created[:10],
                "result": settings(result),
                "parameters": settings(searched or winner.parameters),
            }
        )
    return table


def _json(row: _Row) -> dict[str, Any]:
    winner = row.entry.winner
    about = {"study": winner.name, "where": row.where, "problem": winner.problem_hash}
    hardware = {"device": winner.device, "device_count": row.entry.study.device_count}
    mark = {"nearest_to": row.nearest_to} if row.nearest_to else {}
    return {**about, **hardware, **mark, "parameters": winner.parameters, "metrics": winner.metrics}


def _heading(row: _Row) -> str:
    study = row.entry.study
    return f"{f'{study.name} {row.options}'.strip()} on {study.device_count} × {_device(row)}"


def _comment(row: _Row) -> str:
    winner = row.entry.winner
    heading = f"{_heading(row)}, problem {winner.problem_hash[:_HASH_DIGITS]}, confirmed {winner.created[:10]}"
    return "\n".join(f"# {printable(line)}" for line in (heading, *winner.verdict))


def _toml(row: _Row, rows: Sequence[_Row]) -> str:
    """Plain lines for a lone winner. Otherwise a table by name and model, and by question and count if they differ."""
    import tomli_w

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


def _keywords(rows: Sequence[_Row], dialect: str) -> dict[str, Any]:
    from workloads.relay.interop.keywords import DIALECTS

    if not (relays := [row for row in rows if row.entry.winner.workload == "relay"]):
        workload = rows[0].entry.winner.workload
        raise BadInput(f"--format {dialect} is for the relay workload, not {workload}; use toml or json")
    if len(rows) > 1:
        raise BadInput(
            f"--format {dialect} takes one winner; pick it with STUDY, --where, --device-model or --devices: "
            + "; ".join(map(_heading, relays))
        )
    return DIALECTS[dialect](rows[0].entry.winner.parameters)
