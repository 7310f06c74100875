"""What every benchmark shares: its command line, and the figures it prints and writes."""

import argparse
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Rows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Options:
    device: str
    quick: bool

    @property
    def data(self) -> Path:
        if "AUTOTUNE_REFERENCE_DATA" not in os.environ:
            raise SystemExit("set AUTOTUNE_REFERENCE_DATA to the folder of public reference files")
        return Path(os.environ["AUTOTUNE_REFERENCE_DATA"]).resolve()


Section = Callable[[Options], Rows]


def markdown(rows: Rows) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
        return f"{value:,}" if type(value) is int else str(value)

    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([cell(row.get(column, "")) for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main(name: str, cpu: Sequence[Section], gpu: Sequence[Section] = ()) -> None:
    """Runs the sections for the chosen device. Each gives one table, titled by its docstring's first line."""
    parser = argparse.ArgumentParser(description=f"The {name} benchmark.")
    parser.add_argument("sections", nargs="*", help=f"of: {', '.join(dict.fromkeys(s.__name__ for s in [*cpu, *gpu]))}")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--quick", action="store_true", help="a short form, whose figures are not for the record")
    parser.add_argument("--out", type=Path, default=Path("figures"))
    arguments = parser.parse_args()
    known = {section.__name__: section for section in (gpu if arguments.device == "gpu" else cpu)}
    if unknown := set(arguments.sections) - set(known):
        parser.error(f"no such section on a {arguments.device}: {', '.join(unknown)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for key in arguments.sections or known:
        rows = known[key](Options(arguments.device, arguments.quick))
        title = (known[key].__doc__ or key).splitlines()[0]
        print(f"\n## {title}\n\n{markdown(rows)}", flush=True)
        (arguments.out / f"{name}-{key}-{arguments.device}.json").write_text(json.dumps(rows, indent=1, default=float))
