"""`autotune workloads`: what can be tuned, and what comes back."""

import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autotune.cli.options import Device, Json
from autotune.cli.printing import print_json, print_table
from autotune.wording import printable
from workloads.errors import BadInput

if TYPE_CHECKING:
    from runners.hardware import Hardware


def workloads(
    name: Annotated[
        str | None,
        typer.Argument(help="A workload, or a study file for its problem. Default: all."),
    ] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """List the workloads' parameters and metrics."""
    from autotune.study.allocation import checked_launcher
    from workloads.registry import workload_names

    hardware = checked_launcher("local", device).hardware()
    entries = []
    for each in [name] if name else workload_names():
        try:
            entries.append(_entry(each, hardware))
        except BadInput as error:
            if name:
                raise
            entries.append({"workload": each, "summary": str(error), "parameters": [], "metrics": []})
    if as_json:
        print_json(entries)
        return
    for entry in entries:
        print(printable(f"{entry['workload']}: {entry['summary']}"), end="\n\n")
        for group in ("parameter", "metric"):
            if rows := entry[f"{group}s"]:
                print_table([{group: row.pop("name"), **row} for row in rows])
                print()


def _entry(name: str, hardware: "Hardware") -> dict[str, Any]:
    from autotune.study.definition import read_study
    from autotune.study.goal import rate_names
    from autotune.study.parameter_entry import describe_range
    from autotune.study.recipe import Recipe
    from autotune.sweep.problems import problems_of
    from workloads.registry import find_workload

    workload = None
    if name.lower().endswith(".toml"):
        definition = problems_of(read_study(Path(name), {}))[0]
        name, workload = str(definition.tables["workload"]), Recipe.of_study(definition).make()
    kind = find_workload(name, Path.cwd()) if workload is None else type(workload)
    entry = {"workload": name, "summary": (inspect.getdoc(kind) or "").partition("\n")[0]}
    if workload is None:
        if kind.example is None:
            return entry | {"parameters": [], "metrics": []}
        workload = kind(kind.example, Path.cwd())
    description = workload.describe(hardware)
    parameters = [
        {
            "name": key,
            "default": knob.default,
            "auto": describe_range(knob.suggested),
            "searched": knob.is_searched_by_default,
            "changes_answer": knob.changes_answer,
            "help": knob.help,
        }
        for key, knob in description.knobs.items()
    ]
    metrics = [
        {
            "name": key,
            "kind": metric.kind,
            "better": metric.better,
            "help": metric.help if key == source else f"from {source}",
        }
        for source, metric in description.metrics.items()
        for key in (source, *rate_names(metric))
    ]
    return entry | {"parameters": parameters, "metrics": metrics}
