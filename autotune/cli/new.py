"""`autotune new`: a shipped study or job script, to start from."""

from importlib.resources import files
from typing import Annotated

import typer

from autotune.cli.printing import print_table
from workloads.errors import BadInput, suggest


def examples() -> dict[str, str]:
    """Returns the text of each shipped study and job script, by name."""
    shipped = [file for file in files("studies").iterdir() if file.name.endswith((".toml", ".sbatch"))]
    return dict(sorted((file.name.removesuffix(".toml"), file.read_text(encoding="utf-8")) for file in shipped))


def new(
    example: Annotated[str, typer.Argument(autocompletion=lambda: list(examples()))] = "quickstart",
    listing: Annotated[bool, typer.Option("--list", help="Name the examples instead.")] = False,
) -> None:
    """Print a shipped study or job script."""
    known = examples()
    if listing:
        print_table([{"example": name, "what it does": _summary(text)} for name, text in known.items()])
        return
    # A workload's name stands for its first study.
    names = [example.removesuffix(".toml"), f"{example}.sbatch", *(n for n in known if n.startswith(f"{example}_"))]
    if not (found := [name for name in names if name in known]):
        raise BadInput(f"there is no example {example!r}; {suggest(example, known)}")
    print(known[found[0]], end="")


def _summary(text: str) -> str:
    return next((line.removeprefix("# ") for line in text.splitlines() if line.startswith("# ")), "")
