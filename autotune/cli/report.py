"""`autotune report`: stored results as one HTML file."""

import os
from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.options import Db
from workloads.errors import BadInput


def report(
    studies: Annotated[
        list[str] | None,
        typer.Argument(metavar="[STUDY]...", help="Study files or names. Default: all."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file to write.", show_default="report.html")
    ] = None,
    db: Db = None,
) -> None:
    """Write stored results as one HTML file that needs no network."""
    from autotune.report.page import is_report, write_report
    from autotune.report.snippet import Catalogue
    from autotune.store.reader import Reader
    from autotune.winners.lookup import asking

    with Reader(db) as reader:
        named = {study: reader.named(study) for study in studies or ()}
        records = [record for siblings in named.values() for record in siblings] or reader.studies()
        results = [reader.results(study_id) for study_id in dict.fromkeys(record.id for record in records)]
        catalogue = Catalogue.read(reader)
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
