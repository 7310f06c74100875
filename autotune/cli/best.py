"""`autotune best`: the confirmed winners, by problem and device model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autotune.cli.listing import DeviceModel, as_text, chosen_format, note, print_table, printable, settings
from autotune.cli.options import Db, Json, print_json
from workloads.errors import BadInput

if TYPE_CHECKING:
    from autotune.winners.lookup import Target
    from autotune.records import StudyRecord, Winner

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
class _Entry:
    winner: "Winner"
    study: "StudyRecord"
    problem: str  # the start of its hash, and what sets it apart from the other problems of its name
    nearest_to: str | None


def best(
    study: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="A study's file or name.", show_default="all")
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
    problem: Annotated[
        str, typer.Option(metavar="HASH", help="Only this problem, as the table names it.", show_default=False)
    ] = "",
    nearest: Annotated[
        bool, typer.Option("--nearest", help="Where the model has no winner, take that of the model most like it.")
    ] = False,
) -> None:
    """Show the confirmed winner of each problem on each device model."""
    from autotune.exports import csv_text, flat
    from autotune.winners.lookup import Target, cautions
    from autotune.store.reader import Reader

    if form in (None, *_LISTS, Format.TOML):
        form = chosen_format(form, as_json, Format)
    with Reader(db) as reader:
        name = None if study is None else reader.named(study)[0].name
        winners = reader.winners(name)
        studies = {record.id: record for record in reader.studies(name)}
    what = reader.shown if name is None else f"{name!r} in {reader.shown}"
    target = Target.of(device_model or "auto") if device_model or nearest else None
    if not winners:
        message = f"{what} has no confirmed winner yet; run a study to its end"
        if form not in _LISTS:
            raise BadInput(message)
        note(message)
    entries = _entries(_of_problem(winners, problem, what), studies, target, nearest)
    if winners and target and not entries:
        raise target.no_winner(what, _of_problem(winners, problem, what), "--nearest")
    for caution in dict.fromkeys(caution for entry in entries for caution in cautions(entry.winner, target)):
        note(f"Warning: {caution}")

    if form is Format.TABLE:
        print_table([_table_row(entry) for entry in entries])
    elif form is Format.JSON:
        print_json([_json(entry) for entry in entries])
    elif form is Format.CSV:
        print(csv_text(flat([_json(entry) for entry in entries])), end="")
    elif form is Format.TOML:
        print("\n".join(_toml(entry, entries) for entry in entries), end="")
    elif as_json:
        print_json(_keywords(entries, str(form)))
    else:
        keywords = _keywords(entries, str(form))
        print(_comment(entries[0]), *(f"{key}={value!r}," for key, value in keywords.items()), sep="\n")


def _of_problem(winners: Sequence["Winner"], problem: str, what: str) -> list["Winner"]:
    found = [winner for winner in winners if winner.problem_hash.startswith(problem)]
    if winners and not found:
        known = ", ".join(sorted({winner.problem_hash[:_HASH_DIGITS] for winner in winners}))
        raise BadInput(f"{what} has no winner for the problem {problem!r}; use one of: {known}")
    return found


def _entries(
    winners: Sequence["Winner"], studies: Mapping[str, "StudyRecord"], target: "Target | None", nearest: bool
) -> list[_Entry]:
    by_problem = defaultdict(list)
    for winner in winners:
        by_problem[winner.name, winner.problem_hash].append(winner)
    entries = []
    for group in by_problem.values():
        newest = {winner.device: winner for winner in group}
        chosen = [target.choose(group, nearest=nearest)] if target else [newest[model] for model in sorted(newest)]
        for winner in filter(None, chosen):
            study = studies[winner.study_id]
            nearest_to = target.model if target and not target.is_model(winner.device) else None
            entries.append(_Entry(winner, study, _problem_label(study, studies), nearest_to))
    return sorted(entries, key=lambda entry: entry.winner.name)


def _problem_label(study: "StudyRecord", studies: Mapping[str, "StudyRecord"]) -> str:
    others = [
        other.definition.get("problem", {})
        for other in studies.values()
        if other.name == study.name and other.problem_hash != study.problem_hash
    ]
    own = study.definition.get("problem", {})
    apart = {key: as_text(value)[:40] for key, value in own.items() if any(o.get(key) != value for o in others)}
    return f"{study.problem_hash[:_HASH_DIGITS]} {settings(apart)}".rstrip()


def _device(entry: _Entry) -> str:
    return entry.winner.device + (f" (nearest to {entry.nearest_to})" if entry.nearest_to else "")


def _table_row(entry: _Entry) -> dict[str, str]:
    from search_spaces.parameters import from_table

    winner, study = entry.winner, entry.study
    pinned = {name for name, table in study.space.items() if from_table(table).size == 1}
    searched = {name: value for name, value in winner.parameters.items() if name not in pinned}
    return {
        "study": winner.name,
        "problem": entry.problem,
        "device": _device(entry),
        "confirmed": winner.created[:10],
        "result": settings({name: winner.metrics[name] for name in study.objectives if name in winner.metrics}),
        "parameters": settings(searched or winner.parameters),
    }


def _json(entry: _Entry) -> dict[str, Any]:
    winner = entry.winner
    about = {"study": winner.name, "problem": winner.problem_hash, "device": winner.device}
    mark = {"nearest_to": entry.nearest_to} if entry.nearest_to else {}
    return {**about, **mark, "parameters": winner.parameters, "metrics": winner.metrics}


def _comment(entry: _Entry) -> str:
    winner = entry.winner
    heading = f"{winner.name} on {_device(entry)}, problem {entry.problem}, confirmed {winner.created[:10]}"
    return "\n".join(f"# {printable(line)}" for line in (heading, *winner.verdict))


def _toml(entry: _Entry, entries: Sequence[_Entry]) -> str:
    import tomli_w

    winner = entry.winner
    table: dict[str, Any] = dict(winner.parameters)
    if len(entries) > 1:
        if len({other.winner.problem_hash for other in entries if other.winner.name == winner.name}) > 1:
            table = {winner.problem_hash[:_HASH_DIGITS]: table}
        table = {printable(winner.name): {winner.device: table}}
    return f"{_comment(entry)}\n{tomli_w.dumps(table)}"


def _keywords(entries: Sequence[_Entry], dialect: str) -> dict[str, Any]:
    from workloads.relay.interop.keywords import DIALECTS

    if not (relays := [entry for entry in entries if entry.winner.workload == "relay"]):
        raise BadInput(
            f"--format {dialect} is for the relay workload, not {entries[0].winner.workload}; use toml or json"
        )
    if len(entries) > 1:
        choices = "; ".join(f"{e.winner.name!r} on {e.winner.device!r}, problem {e.problem}" for e in relays)
        raise BadInput(
            f"--format {dialect} takes one winner; pick it with STUDY, --device-model or --problem: {choices}"
        )
    return DIALECTS[dialect](entries[0].winner.parameters)
