"""Options that several commands share, and the one way to print JSON."""

import json
from typing import Annotated, Any

import typer

Db = Annotated[
    str | None,
    typer.Option("--db", help="A path, a URL or :memory:. Default: $AUTOTUNE_DB, or autotune.db.", show_default=False),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value, and nothing else, on standard output.")]


def print_json(value: Any) -> None:
    """Strict JSON has no NaN or infinity; they become null."""
    print(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2))
