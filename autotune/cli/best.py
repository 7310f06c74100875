"""`autotune best`: the confirmed winners, by question and hardware."""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from autotune.cli.options import Db, DeviceModel, Json, chosen_format
from autotune.cli.printing import note
from workloads.errors import BadInput

if TYPE_CHECKING:
    from autotune.winners.hardware import Target
    from autotune.winners.lookup import Candidates
    from autotune.winners.promotion import Entry

_LISTS = ("table", "json", "csv")  # the other formats are settings for a program, and are never empty
_DIALECTS = ("relay-bp", "pelagos", "cudaq")


def best(
    study: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="A study's file or name.", show_default="all")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE",
            help="Only this question, by a problem's key, a pinned parameter or objective; repeatable.",
        ),
    ] = None,
    db: Db = None,
    as_json: Json = False,
    form: Annotated[
        Literal["table", "json", "csv", "toml", "relay-bp", "pelagos", "cudaq"] | None,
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
    from autotune.cli.winner_formats import HASH_DIGITS, print_winners, winner_rows
    from autotune.store.reader import Reader
    from autotune.winners.hardware import Target
    from autotune.winners.lookup import COMMAND_LINE, Candidates, cautions, study_file
    from autotune.winners.promotion import current_entries
    from autotune.winners.where import parse_options

    chosen = str(form) if form in _DIALECTS else chosen_format(form, as_json)
    asked = parse_options(where or [])
    with Reader(db) as reader:
        name = None if study is None else reader.named(study)[0].name
        studies, winners = reader.studies_and_winners(name)
    what = reader.shown if name is None else f"{name!r} in {reader.shown}"
    target = Target.of(device_model or "auto", devices) if device_model or nearest else None
    rows = []
    if winners:
        of_problem = [winner for winner in winners if winner.problem_hash.startswith(problem)]
        if not of_problem:
            known = ", ".join(sorted({winner.problem_hash[:HASH_DIGITS] for winner in winners}))
            raise BadInput(f"{what} has no winner for the problem {problem!r}; use one of: {known}")
        every = Candidates(what, current_entries(studies, of_problem), COMMAND_LINE)
        candidates = every.asked(asked, study_file(study, name) if study and name else None)
        if target:
            candidates = candidates.on_model(target, nearest=nearest)
        entries = _chosen(candidates, target, devices, for_a_program=chosen not in _LISTS and study is not None)
        rows = winner_rows(entries, every.entries, target)
    elif chosen in _LISTS:
        note(f"{what} has no confirmed winner yet; run a study to its end")
    else:
        raise BadInput(f"{what} has no confirmed winner yet; run a study to its end")
    for caution in dict.fromkeys(caution for row in rows for caution in cautions(row.entry, target)):
        note(f"Warning: {caution}")
    print_winners(rows, chosen, as_json)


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
