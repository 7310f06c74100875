"""Options that several commands share, and the one way to print JSON."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

Db = Annotated[
    str | None,
    typer.Option("--db", help="A path, a URL or :memory:. Default: $AUTOTUNE_DB, or autotune.db.", show_default=False),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value, and nothing else, on standard output.")]
StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="A study file.", show_default=False)]
Seed = Annotated[int | None, typer.Option(help="Replaces the study's seed.", show_default=False)]
Device = Annotated[Literal["auto", "cpu", "gpu"], typer.Option(case_sensitive=False, help="What to run on.")]
Launcher = Annotated[str, typer.Option(metavar="HOW", help="local, mpi, or a whole command that starts MPI ranks.")]
Changes = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="As in legs=20 or problem.noise=0.002; repeatable.", show_default=False
    ),
]


def print_json(value: Any) -> None:
    """Strict JSON has no NaN or infinity; they become null."""
    print(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2))
