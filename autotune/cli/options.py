"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from workloads.errors import BadInput

Db = Annotated[
    str | None,
    typer.Option("--db", help="A path, a URL or :memory:. Default: $AUTOTUNE_DB, or autotune.db."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value, and nothing else, on standard output.")]
StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="A study file.", show_default=False)]
Seed = Annotated[int | None, typer.Option(help="Replaces the study's seed.")]
Device = Annotated[Literal["auto", "cpu", "gpu"], typer.Option(case_sensitive=False, help="What to run on.")]
DeviceModel = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Only this model: its full name, or cpu, gpu or auto for this machine's."),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY=VALUE", help="Only this question, by a problem's key, a pinned parameter or objective; repeatable."
    ),
]
StoredStudy = Annotated[str, typer.Argument(metavar="STUDY", help="A study's file or name.", show_default=False)]
OptionalStudy = Annotated[
    str | None, typer.Argument(metavar="[STUDY]", help="A study's file or name.", show_default="all")
]
Launcher = Annotated[str, typer.Option(metavar="HOW", help="local, mpi, or a whole command that starts MPI ranks.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="As in legs=20 or problem.noise=0.002; repeatable."),
]


def chosen_format(given: str | None, as_json: bool) -> str:
    """Returns the format that `--format` and `--json` ask for. Raises BadInput where they disagree."""
    if as_json and given not in (None, "json"):
        raise BadInput(f"--json and --format {given} exclude each other; give one of them")
    return given or ("json" if as_json else "table")
