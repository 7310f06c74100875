"""`autotune check`: whether the stored winners still hold on this machine."""

import math
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autotune.cli.options import Db, Device, Json, Launcher, StoredStudy, Where
from autotune.cli.printing import note, print_json, print_paragraph, print_table, working
from autotune.errors import Unmet
from autotune.wording import counted, plain_name, shortened
from workloads.errors import BadInput

if TYPE_CHECKING:
    from autotune.checking.check import CheckResult
    from autotune.cli.winner_formats import WinnerRow
    from autotune.study.binding import Study
    from autotune.winners.promotion import Entry


def check(
    study: StoredStudy,
    where: Where = None,
    tolerance: Annotated[
        str, typer.Option(metavar="SHARE", help="What a winner may have lost, as in 10% or 0.1.")
    ] = "10%",
    name: Annotated[str | None, typer.Option(help="The name that the file was run under. Default: its stem.")] = None,
    device: Device = "auto",
    launcher: Launcher = "local",
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Measure the stored winner and the default again. Exit 3 if it has lost speed or answers wrongly."""
    from autotune.checking.check import check_winner
    from autotune.checking.stored_study import definition_of, unanswered
    from autotune.cli.winner_formats import winner_rows
    from autotune.study.allocation import checked_launcher
    from autotune.study.binding import bind_here
    from autotune.winners.hardware import Target
    from autotune.winners.lookup import EXACT_COMMAND_LINE, Candidates, study_file
    from autotune.winners.where import parse_options

    share = _share(tolerance)
    every = Candidates.of_name(name or study, db, EXACT_COMMAND_LINE)
    file = study_file(study, every.entries[0].study.name)
    workers = checked_launcher(launcher, device)
    hardware = workers.hardware()
    target = Target(hardware.device.model, count=len(hardware.devices))
    entries = every.asked(parse_options(where or []), file).on_model(target).each_for_count(len(hardware.devices))
    if file and not where and (lacking := unanswered(file, entries)):
        note(
            f"Warning: {file} has {counted(len(lacking), 'problem')} with no winner on {target.model}, and so nothing "
            f"to check: {shortened('; '.join(lacking), 400)}"
        )
    results: list[dict[str, Any]] = []
    for row in winner_rows(entries, every.entries, None):
        winner = row.entry.winner
        bound = bind_here(definition_of(row.entry, file), workers)
        with working():
            result = check_winner(bound, winner, workers, share, _prepared(db, row.entry, bound))
        about = {"study": winner.name, "where": row.where, "device": winner.device, "parameters": winner.parameters}
        results.append(about | {"passed": not result.faults, "stored_metrics": winner.metrics} | vars(result))
        if not as_json:
            if len(results) > 1:
                print()
            _print_check(row, result)
    if as_json:
        print_json(results)
    if failed := sum(not each["passed"] for each in results):
        raise Unmet(f"{failed} of {counted(len(results), 'winner')} failed the check; find the cause, or tune again")


def _print_check(row: "WinnerRow", result: "CheckResult") -> None:
    from autotune.cli.side_by_side import SideBySide
    from autotune.cli.winner_summary import INDENT

    winner = row.entry.winner
    sides = SideBySide(row.entry.study, winner)
    print_paragraph(f"{row.heading}: {'FAILED' if result.faults else 'passed'}")
    columns = {
        "now": result.metrics,
        f"confirmed {winner.created[:10]}": winner.metrics,
        "default now": result.default_metrics,
    }
    checked = (plain_name(name, winner.metrics) for name in result.checked)
    names = [name for name in dict.fromkeys([*sides.named, *checked]) if name in result.metrics]
    print_table(sides.rows(names, columns), INDENT)
    for sentence in [*result.faults, *result.findings]:
        print_paragraph(sentence, f"{INDENT}- ")
    sys.stdout.flush()


def _share(text: str) -> float:
    """A bare number above 1 might mean a percentage or a factor, so it is refused."""
    number = text.strip().removesuffix("%")
    try:
        share = float(number)
    except ValueError:
        share = math.nan
    is_percentage = number != text.strip()
    if not 0 <= share < (math.inf if is_percentage else 1):
        raise BadInput(f"--tolerance {text} should be a percentage such as 10%, or a share below 1 such as 0.1")
    return share / 100 if is_percentage else share


def _prepared(db: str | None, entry: "Entry", study: "Study") -> bytes | None:
    """What the winner was measured with, such as a contraction path. A winners file holds none."""
    from autotune.store.location import locate
    from autotune.store.reader import Reader

    is_same = (study.workload.fingerprint, study.workload.kernel_version, study.identity.get("code")) == (
        entry.study.problem_hash,
        entry.study.kernel_version,
        entry.study.identity.get("code"),
    )
    if locate(db).is_winners_file or not is_same:
        return None
    with Reader(db) as reader:
        return reader.prepared(entry.study.id)
