"""`autotune run`: search, confirm, and print the winner."""

import itertools
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli.options import Changes, Db, Device, Json, Launcher, Seed, StudyFile
from autotune.cli.printing import note, print_json, working

if TYPE_CHECKING:
    from autotune.cli.side_by_side import SideBySide
    from autotune.controller.run import RunResult
    from autotune.records import StudyResults, Winner
    from autotune.report.snippet import Catalogue


def run(
    study: StudyFile,
    trials: Annotated[int | None, typer.Option(help="The study's total, so a rerun tops up.")] = None,
    minutes: Annotated[float | None, typer.Option(help="This run's limit, finals included.")] = None,
    name: Annotated[str | None, typer.Option(help="The study's name. Default: the file's stem.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start a new study instead of resuming.")] = False,
    seed: Seed = None,
    device: Device = "auto",
    launcher: Launcher = "local",
    changes: Changes = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Search, confirm the winner on new inputs, and write a report."""
    from autotune.study.definition import parse_changes, read_study

    definition = read_study(study, parse_changes(changes, trials=trials, minutes=minutes, seed=seed), name)

    from autotune.cli.sweep_summary import print_sweep
    from autotune.cli.winner_summary import print_summary
    from autotune.errors import Stopped
    from autotune.study.allocation import checked_launcher
    from autotune.sweep.run import SweepResult
    from autotune.tuning import run_definition

    planned = _report_path(definition.name, db)
    if not planned.name.endswith(".report.html"):
        note(f"warning: a file that is no report of autotune has the report's usual name, so it goes to {planned}")
    with working():
        result = run_definition(definition, db, checked_launcher(launcher, device), fresh)
    stored = result.stored if isinstance(result, SweepResult) else [result.stored]
    catalogue = _catalogue(definition.name, db)
    path = None if isinstance(result.ending, Stopped) else _write_report(definition.name, stored, db, catalogue)
    has_summary = isinstance(result, SweepResult) or result.winner is not None
    if has_summary and not as_json and sys.stdout.isatty():
        print()  # to set the result off from the progress
    if as_json:
        print_json(result.json())
    elif isinstance(result, SweepResult):
        print_sweep(result, catalogue)
    elif result.winner:
        print_summary(_with_own_study(result, result.winner, catalogue), catalogue)
    if path and as_json:
        note(f"Report: {path}")  # standard output holds the JSON and nothing else
    elif path:
        print(f"\nReport: {path}" if has_summary else f"Report: {path}")
    if result.ending is not None:
        raise result.ending


def _report_path(name: str, db: str | None) -> Path:
    """Returns a path beside a SQLite file, or else in the working folder. A number avoids another program's file."""
    from autotune.report.page import is_report
    from autotune.store.location import locate

    file, stem = locate(db).path, re.sub(r"[^\w .+=,-]", "_", name)[:60]
    folder = file.parent if file else Path.cwd()
    numbered = (folder / f"{stem}.report-{number}.html" for number in itertools.count(2))
    paths = itertools.chain([folder / f"{stem}.report.html"], numbered)
    return next(path for path in paths if not os.path.lexists(path) or is_report(path))


def _with_own_study(result: "RunResult", winner: "Winner", catalogue: "Catalogue | None") -> "SideBySide":
    """Where the time ran out, the winner that stays may be that of an earlier study of the same question."""
    from autotune.cli.side_by_side import SideBySide

    if catalogue and winner.study_id != result.stored.study.id:
        for entry in catalogue.entries:
            if entry.winner.id == winner.id:
                return SideBySide(entry.study, winner)
    return SideBySide(result.stored.study, winner, result.stored.trials)


def _catalogue(name: str, db: str | None) -> "Catalogue | None":
    """Without one, the code that applies a winner spells its parameters out."""
    from autotune.report.snippet import Catalogue
    from autotune.store.errors import StoreError
    from autotune.store.location import locate
    from autotune.store.reader import Reader

    if locate(db).is_memory:
        return None
    with suppress(OSError, StoreError), Reader(db) as reader:
        return Catalogue.read(reader, name)
    return None


def _write_report(
    name: str, stored: Sequence["StudyResults"], db: str | None, catalogue: "Catalogue | None"
) -> Path | None:
    """Returns where the report was written. The results are stored by now, so a failure only warns and gives None."""
    from autotune.report.page import write_report

    path = _report_path(name, db)  # again, since a file may have appeared during the run
    try:
        write_report(stored, path, catalogue)
    except OSError as error:
        note(f"warning: the report cannot be written to {path}: {error.strerror}")
        return None
    return path
