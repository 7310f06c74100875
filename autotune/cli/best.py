"""`autotune best`: the confirmed winners, by question and hardware."""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from autotune.cli.options import Db, DeviceModel, Json, OptionalStudy, Where, chosen_format
from autotune.cli.printing import note, settings
from workloads.errors import BadInput

if TYPE_CHECKING:
    from autotune.winners.hardware import Target
    from autotune.winners.lookup import Candidates
    from autotune.winners.promotion import Entry

_HASH_DIGITS = 8
_LISTS = ("table", "json", "csv")  # the other formats are settings for a program, and are never empty
_DIALECTS = ("relay-bp", "pelagos", "cudaq")


def best(
    study: OptionalStudy = None,
    where: Where = None,
    db: Db = None,
    as_json: Json = False,
    form: Annotated[
        Literal["table", "json", "csv", "toml", "relay-bp", "pelagos", "cudaq"] | None,
        typer.Option(
            "--format",
            case_sensitive=False,
            metavar="FORMAT",
            help="table, json (a winners file), csv or toml; or the keywords of relay-bp, pelagos or cudaq.",
            show_default="table",
        ),
    ] = None,
    device_model: DeviceModel = None,
    devices: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only the winner for a job with so many devices.")
    ] = None,
    problem: Annotated[
        str,
        typer.Option(metavar="HASH", help="Only this content of the problem, as --json names it.", show_default=False),
    ] = "",
    nearest: Annotated[
        bool, typer.Option("--nearest", help="Failing an exact winner, take the nearest problem's or model's.")
    ] = False,
) -> None:
    """Show the reigning winner of each question on each kind of hardware; a STUDY's only one, in full."""
    from autotune.cli.winner_formats import print_winners, winner_rows
    from autotune.store.location import locate
    from autotune.winners import sources
    from autotune.winners.hardware import Target
    from autotune.winners.lookup import COMMAND_LINE, Candidates, cautions, no_winner, study_file
    from autotune.winners.promotion import current_entries
    from autotune.winners.where import parse_options

    chosen = str(form) if form in _DIALECTS else chosen_format(form, as_json)
    asked = parse_options(where or [])
    studies, winners = sources.for_showing(db, study)
    name, shown = studies[0].name if study is not None else None, locate(db).shown
    what = shown if name is None else f"{name!r} in {shown}"
    target = Target.of(device_model or "auto", devices) if device_model or nearest else None
    of_problem = [winner for winner in winners if winner.problem_hash.startswith(problem)]
    if winners and not of_problem:
        hashes = {winner.problem_hash for winner in winners}
        tables = {each.problem_hash: each.problem for each in studies}
        known = ", ".join(f"{each[:_HASH_DIGITS]} ({settings(tables[each])})" for each in sorted(hashes))
        raise BadInput(f"{what} has no winner for the problem {problem!r}; use one of: {known}")
    candidates = every = Candidates(what, current_entries(studies, of_problem), COMMAND_LINE)
    rows = []
    if every.entries:
        candidates = every.asked(asked, study_file(study, name) if study and name else None, nearest=nearest)
        if target:
            candidates = candidates.on_model(target, nearest=nearest)
        entries = _chosen(candidates, target, devices, for_a_program=chosen not in _LISTS and study is not None)
        rows = winner_rows(entries, every.entries, target)
    elif chosen in _LISTS:
        note(no_winner(what, winners))
    else:
        raise BadInput(no_winner(what, winners))
    for caution in dict.fromkeys(caution for row in rows for caution in cautions(row.entry, target, candidates.sizes)):
        note(f"Warning: {caution}")
    if chosen == "table" and study is not None and len(rows) == 1 and not nearest:
        _print_in_full(rows[0].entry, current_entries(studies, winners), db)
    else:
        print_winners(rows, chosen, as_json)


def _print_in_full(entry: "Entry", reigning: list["Entry"], db: str | None) -> None:
    from autotune.cli.side_by_side import SideBySide
    from autotune.cli.winner_summary import print_summary
    from autotune.report.snippet import Catalogue
    from autotune.store.location import locate

    location, trials = locate(db), []
    if not location.is_winners_file and not entry.winner.finalists:
        from autotune.store.reader import Reader

        with Reader(db) as reader:
            trials = reader.trials(entry.study.id)
    print_summary(SideBySide(entry.study, entry.winner, trials), Catalogue(location, reigning))


def _chosen(
    candidates: "Candidates", target: "Target | None", devices: int | None, for_a_program: bool
) -> list["Entry"]:
    """A list has every question. Settings for a program have one winner a model: the one that Python would get."""
    from autotune.winners.hardware import Target

    if not for_a_program:
        count = target.count if target else devices
        return list(candidates.entries) if count is None else candidates.each_for_count(count)
    by_model: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in candidates.entries:
        by_model[None if target else entry.winner.device].append(entry)
    return [
        replace(candidates, entries=group).single(target or Target.of(group[0].winner.device, devices))
        for group in by_model.values()
    ]
