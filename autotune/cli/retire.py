"""`autotune retire`: taking winners out of lookups."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli.options import Db, DeviceModel, StoredStudy, Where
from autotune.records import SHARED_SUFFIX
from autotune.wording import printable
from workloads.errors import BadInput

if TYPE_CHECKING:
    from autotune.winners.promotion import Entry


def retire(
    study: StoredStudy,
    where: Where = None,
    device_model: DeviceModel = None,
    devices: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only the winners of studies that had so many devices.")
    ] = None,
    db: Db = None,
) -> None:
    """Take winners out of lookups. Nothing is deleted, and running the study again confirms a new one."""
    from autotune.cli.winner_formats import winner_rows
    from autotune.store.location import locate
    from autotune.store.writer import Store
    from autotune.winners.hardware import Target
    from autotune.winners.lookup import EXACT_COMMAND_LINE, Candidates, study_file
    from autotune.winners.promotion import current_entries, with_predecessors
    from autotune.winners.where import parse_options

    if (location := locate(db)).is_winners_file:
        raise BadInput(
            f"{location.shown} is a winners file; retire the winner in the database, and write the file again"
        )
    every = Candidates.of_name(study, db, EXACT_COMMAND_LINE)
    name = every.entries[0].study.name
    chosen = every.asked(parse_options(where or []), study_file(study, name))
    if device_model:
        chosen = chosen.on_model(Target.of(device_model))
    if devices:
        counts = sorted({entry.study.device_count for entry in chosen.entries})
        if devices not in counts:
            raise BadInput(f"{every.what} has no winner for {devices} devices, only for {', '.join(map(str, counts))}")
        chosen = replace(chosen, entries=[entry for entry in chosen.entries if entry.study.device_count == devices])
    with Store(db) as store:
        winners = with_predecessors(chosen.entries, *store.studies_and_winners(name))
        shared = store.studies_and_winners(name + SHARED_SUFFIX)
        searches = _orphaned(current_entries(*shared), chosen.entries, every.entries)
        store.retire([*winners, *with_predecessors(searches, *shared)])
    for row in winner_rows(chosen.entries, every.entries, None):
        print(printable(f"Retired {row.heading}, confirmed {row.entry.winner.created[:10]}"))


def _orphaned(searches: Sequence["Entry"], retiring: Sequence["Entry"], every: Sequence["Entry"]) -> list["Entry"]:
    """Returns the winners of a shared sweep's searches on the hardware where its last problems are being retired."""

    def hardware(entries: Sequence["Entry"]) -> set[tuple[str, int]]:
        return {(entry.study.device, entry.study.device_count) for entry in entries}

    gone = {entry.winner.id for entry in retiring}
    staying = [entry for entry in every if entry.study.is_shared and entry.winner.id not in gone]
    emptied = hardware(retiring) - hardware(staying)
    return [search for search in searches if hardware([search]) <= emptied]
