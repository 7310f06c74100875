"""What every benchmark shares: its command line, and the figures it prints and writes."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Rows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Options:
    device: str
    quick: bool
    for_gpu: bool = False  # a section for a GPU, which a rehearsal runs on the CPU
    seeds: Sequence[int] = ()  # in place of a section's own

    @property
    def has_data(self) -> bool:
        return bool(os.environ.get("AUTOTUNE_REFERENCE_DATA"))

    @property
    def data(self) -> Path:
        if not self.has_data:
            raise SystemExit("set AUTOTUNE_REFERENCE_DATA to the folder of public reference files")
        return Path(os.environ["AUTOTUNE_REFERENCE_DATA"]).resolve()


Section = Callable[[Options], Iterable[Mapping[str, Any]]]


def markdown(rows: Rows) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
        return f"{value:,}" if type(value) is int else str(value)

    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([cell(row.get(column, "")) for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def record(rows: Iterable[Mapping[str, Any]], title: str, file: Path) -> None:
    """Prints a table and writes it. Rows that come one by one are kept at once, in case the run is cut off."""
    kept = []
    try:
        for row in rows:
            kept.append(row)
            file.write_text(json.dumps(kept, indent=1, default=float))
            if not isinstance(rows, Sequence):
                print(json.dumps(row, default=float, ensure_ascii=False), file=sys.stderr, flush=True)
    finally:
        if kept:
            print(f"\n## {title}\n\n{markdown(kept)}", flush=True)


def main(name: str, cpu: Sequence[Section], gpu: Sequence[Section] = ()) -> None:
    """Runs the sections for the chosen device. Each gives one table, titled by its docstring's first line."""
    parser = argparse.ArgumentParser(description=f"The {name} benchmark.")
    parser.add_argument("sections", nargs="*", help=f"of: {', '.join(dict.fromkeys(s.__name__ for s in [*cpu, *gpu]))}")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    where.add_argument("--rehearse", action="store_true", help="run a GPU's sections on the CPU, in their short form")
    parser.add_argument("--quick", action="store_true", help="a short form, whose figures are not for the record")
    parser.add_argument("--out", type=Path, default=Path("figures"))
    parser.add_argument("--seeds", type=int, nargs="+", default=(), help="for the sections that tune with several")
    arguments = parser.parse_args()
    label = "rehearsal" if arguments.rehearse else arguments.device
    options = Options(arguments.device, arguments.quick or arguments.rehearse, label != "cpu", arguments.seeds)
    known = {section.__name__: section for section in (gpu if options.for_gpu else cpu)}
    if unknown := set(arguments.sections) - set(known):
        parser.error(f"no such section on a {'gpu' if options.for_gpu else 'cpu'}: {', '.join(unknown)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for key in arguments.sections or known:
        title = (known[key].__doc__ or key).splitlines()[0]
        if arguments.rehearse:
            title = f"Rehearsed on the CPU: {title}"
        file = arguments.out / f"{name}-{key}-{label}.json"
        file.unlink(missing_ok=True)
        record(known[key](options), title, file)
