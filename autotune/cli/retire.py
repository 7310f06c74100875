"""`autotune retire`: taking winners out of lookups."""

from dataclasses import replace
from typing import Annotated

import typer

from autotune.cli.options import Db, DeviceModel, StoredStudy, Where
from autotune.cli.printing import printable
from workloads.errors import BadInput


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
    from autotune.winners.lookup import COMMAND_LINE, Candidates, study_file
    from autotune.winners.promotion import with_predecessors
    from autotune.winners.where import parse_options

    if (location := locate(db)).is_winners_file:
        raise BadInput(
            f"{location.shown} is a winners file; retire the winner in the database, and write the file again"
        )
    every = Candidates.of_name(study, db, COMMAND_LINE)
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
        store.retire(with_predecessors(chosen.entries, *store.studies_and_winners(name)))
    for row in winner_rows(chosen.entries, every.entries, None):
        print(printable(f"Retired {row.heading}, confirmed {row.entry.winner.created[:10]}"))
