"""`autotune report`: stored results as one HTML file, or its data as CSV."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from autotune.cli.options import Db
from workloads.errors import BadInput

if TYPE_CHECKING:
    from autotune.records import StudyResults
    from autotune.store.reader import Reader


def report(
    studies: Annotated[
        list[str] | None,
        typer.Argument(metavar="[STUDY]...", help="Study files or names. Default: all."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="The file to write, or the folder for --format charts.",
            show_default="report.html or report-data; csv and sinter are printed",
        ),
    ] = None,
    db: Db = None,
    form: Annotated[
        Literal["html", "charts", "csv", "sinter"],
        typer.Option(
            "--format",
            case_sensitive=False,
            help="charts is a CSV for each chart and table. The last two have each problem, tuned and default.",
        ),
    ] = "html",
) -> None:
    """Write stored results as one HTML file that needs no network, or their figures as CSV."""
    from autotune.records import SHARED_SUFFIX
    from autotune.report.page import is_report, write_report
    from autotune.report.snippet import Catalogue
    from autotune.store.reader import Reader
    from autotune.winners.lookup import asking

    if form in ("csv", "sinter"):
        with Reader(db) as reader:
            _write_csv(_data(reader, studies or [], form), output)
        return
    with Reader(db) as reader:
        named = {study: reader.named(study) for study in studies or ()}
        records = [record for siblings in named.values() for record in siblings] or reader.studies()
        for name in {record.name for record in records if record.is_shared}:
            records += reader.studies(name + SHARED_SUFFIX)
        results = [reader.results(study_id) for study_id in dict.fromkeys(record.id for record in records)]
        catalogue = Catalogue.read(reader)
    if form == "charts":
        _write_charts(results, output or Path("report-data"))
        return
    first = [record.id for study, siblings in named.items() for record in asking(siblings, study)]
    if output is None:
        output = Path("report.html")
        if os.path.lexists(output) and not is_report(output):
            raise BadInput(f"{output} exists and is not a report of autotune; choose another name with -o")
    try:
        # A slip such as `-o autotune.db` must not cost the results.
        if output.is_dir() or (output.exists() and output.suffix.lower() not in (".html", ".htm")):
            raise BadInput(f"{output} exists and is not an HTML file; give -o a name such as report.html")
        write_report(results, output, catalogue, first)
    except OSError as error:
        raise BadInput(f"cannot write {output}: {error.strerror}; choose another place with -o") from error
    print(output)


def _write_charts(results: list["StudyResults"], folder: Path) -> None:
    from autotune.report.data_files import write_data

    if not any(each.trials or each.winners for each in results):
        raise BadInput("there are no trials yet, and so no charts; run a study first")
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise BadInput(f"{folder} exists and is not a folder; give -o a name such as report-data")
    try:
        files = write_data(results, folder)
    except OSError as error:
        culprit = error.filename if isinstance(error, FileExistsError) else folder
        raise BadInput(f"cannot write {culprit}: {error.strerror}; choose another folder with -o") from error
    print(*files, sep="\n")


def _data(reader: "Reader", studies: list[str], form: str) -> str:
    from autotune.exports import csv_text, flat
    from autotune.report.points import newest_confirmed, point_rows, sinter_rows
    from autotune.report.view import StudyView, views_of
    from autotune.winners.lookup import asking, study_file

    chosen: dict[str, StudyView] = {}
    for study in studies or dict.fromkeys(record.name for record in reader.studies()):
        records = reader.named(study)
        if is_file := study_file(study, records[0].name) is not None:
            records = asking(records, study)
        views = views_of([reader.results(record.id) for record in records])
        chosen |= {view.study.id: view for view in newest_confirmed(views, of_one_file=is_file)}
    if not chosen:
        cure = "run it to its end, or give its name if it was run with --set"
        raise BadInput(f"{reader.shown} has no confirmed winner of {', '.join(studies) or 'a study'}; {cure}")
    if form == "csv":
        return csv_text(flat(point_rows(list(chosen.values()))))
    rows: list[dict[str, Any]] = []
    for view in chosen.values():
        if attempt := view.certificate:
            rows += sinter_rows(view, reader.samples(view.study.id, attempt.stream))
    if not rows:
        raise BadInput("sinter's format holds counts, and no such study names one, such as failures; use --format csv")
    return csv_text(rows)


def _write_csv(text: str, output: Path | None) -> None:
    if output is None:
        print(text, end="")
        return
    try:
        if output.is_dir() or (output.exists() and output.suffix.lower() != ".csv"):
            raise BadInput(f"{output} exists and is not a CSV file; give -o a name such as points.csv")
        output.write_text(text, encoding="utf-8", newline="")
    except OSError as error:
        raise BadInput(f"cannot write {output}: {error.strerror}; choose another place with -o") from error
    print(output)
