"""`autotune run`: search, confirm, and print the winner."""

import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli.options import Changes, Db, Device, Json, Launcher, Seed, StudyFile
from autotune.cli.printing import note, print_json, print_table, settings, working
from autotune.wording import printable

if TYPE_CHECKING:
    from autotune.controller.run import RunResult
    from autotune.records import StudyResults
    from autotune.sweep.run import SweepResult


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
    path = None if isinstance(result.ending, Stopped) else _write_report(definition.name, stored, db)
    if as_json:
        print_json(result.json())
    elif isinstance(result, SweepResult):
        _print_sweep(result)
    else:
        _print_winner(result)
    if path:
        say = note if as_json else print  # standard output holds the JSON and nothing else
        say(f"Report: {path}")
    if result.ending is not None:
        raise result.ending


def _print_winner(result: "RunResult") -> None:
    if (winner := result.winner) is None:
        return
    goal, searched = result.study.goal, result.study.searched(winner.parameters)
    print(printable(f"Best for {winner.name} on {winner.device}: {settings(searched)}"))
    for sentence in winner.verdict:
        print(printable(sentence))
    if len(goal.objectives) > 1:
        front = [each for each in winner.finalists if each.role in ("winner", "front")]
        figures = [{name: each.metrics.get(name) for name in goal.objectives} for each in front]
        shown = [settings(result.study.searched(each.parameters)) for each in front]
        print_table([row | {"parameters": text} for row, text in zip(figures, shown, strict=True)])
    if pinned := {name: value for name, value in winner.parameters.items() if name not in searched}:
        print(f"Pinned: {settings(pinned)}")
    print(f"Metrics: {settings(winner.metrics)}")


def _print_sweep(result: "SweepResult") -> None:
    from autotune.sweep.summary import problem_rows

    if result.joint and (winner := result.shared_winner):
        searched = result.joint.study.searched(winner.parameters)
        print(printable(f"Best for all of {result.definition.name} on {winner.device}: {settings(searched)}"))
        for sentence in winner.verdict:
            print(printable(sentence))
    else:
        print(printable(f"Best for each problem of {result.definition.name}:"))
    print_table(problem_rows(result))


def _report_path(name: str, db: str | None) -> Path:
    """Returns a path beside a SQLite file, or else in the working folder. A number avoids another program's file."""
    from autotune.report.page import is_report
    from autotune.store.location import locate

    file, stem = locate(db).path, re.sub(r"[^\w .+=,-]", "_", name)[:60]
    folder = file.parent if file else Path.cwd()
    numbered = (folder / f"{stem}.report-{number}.html" for number in itertools.count(2))
    paths = itertools.chain([folder / f"{stem}.report.html"], numbered)
    return next(path for path in paths if not os.path.lexists(path) or is_report(path))


def _write_report(name: str, stored: Sequence["StudyResults"], db: str | None) -> Path | None:
    """Returns where the report was written. The results are stored by now, so a failure only warns and gives None."""
    from autotune.report.page import write_report
    from autotune.report.snippet import Catalogue
    from autotune.store.errors import StoreError
    from autotune.store.location import locate
    from autotune.store.reader import Reader

    catalogue = None
    path = _report_path(name, db)  # again, since a file may have appeared during the run
    try:
        if not locate(db).is_memory:
            with Reader(db) as reader:
                catalogue = Catalogue.read(reader, name)
        write_report(stored, path, catalogue)
    except (OSError, StoreError) as error:
        note(f"warning: the report cannot be written to {path}: {getattr(error, 'strerror', error)}")
        return None
    return path
