"""`autotune merge`: results from several machines in one database."""

from typing import Annotated

import typer

from autotune.wording import printable


def merge(
    sources: Annotated[list[str], typer.Argument(metavar="DB...", help="Paths or URLs. They are only read.")],
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="DB", help="The database to add to, or to create.", show_default=False),
    ],
) -> None:
    """Join results from several machines."""
    from autotune.store import merging
    from autotune.store.location import locate

    added = merging.merge(sources, output)
    counts = ", ".join(f"{kind}: {count:,}" for kind, count in added.items())
    shown = printable(locate(output).shown)
    print(f"Added to {shown} ({counts})" if added else f"{shown} already has everything")
