"""`autotune trials`: every trial of a study."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from autotune.cli.options import Db, DeviceModel, Json, StoredStudy, chosen_format
from autotune.cli.printing import note, print_json, print_table
from autotune.records import SHARED_SUFFIX, as_raced
from autotune.wording import moment
from workloads.errors import BadInput

if TYPE_CHECKING:
    from autotune.records import StudyRecord
    from autotune.store.reader import Reader

_ERROR_WIDTH = 80


def trials(
    study: StoredStudy,
    db: Db = None,
    as_json: Json = False,
    form: Annotated[
        Literal["table", "json", "csv"] | None,
        typer.Option("--format", case_sensitive=False, help="JSON and CSV hold every column.", show_default="table"),
    ] = None,
    device_model: DeviceModel = None,
    sibling: Annotated[
        int | None,
        typer.Option(metavar="N", help="Which study of this name, from 1, the oldest.", show_default="the newest"),
    ] = None,
) -> None:
    """List a study's trials, or those of all a sweep's problems."""
    from autotune.exports import csv_text, flat, trial_json
    from autotune.store.reader import Reader

    chosen = chosen_format(form, as_json)
    with Reader(db) as reader:
        if sibling is None and (problems := _swept_problems(reader.named(study), study, device_model)):
            _print_sweep(problems, reader, chosen)
            return
        record = _choose(reader.named(study), study, device_model, sibling)
        rows = [trial_json(trial) for trial in reader.results(record.id).trials]
    if chosen == "json":
        print_json(rows)
    elif not rows:
        note(f"{record.name!r} has no trials yet")
    elif chosen == "csv":
        print(csv_text(flat(rows)), end="")
    else:
        print_table(flat(_abridged(rows, record)))


def _swept_problems(siblings: Sequence["StudyRecord"], study: str, device_model: str | None) -> list["StudyRecord"]:
    """The newest study of each problem, if a sweep started the newest of all. Otherwise none."""
    from autotune.study.sweep_table import values_at
    from autotune.winners.hardware import Target
    from autotune.winners.lookup import asking
    from autotune.winners.question import canonical

    records = asking(siblings, study) or siblings
    if device_model is not None:
        target = Target.of(device_model)
        records = [each for each in records if target.is_model(each.device)]
    if not records or not (keys := records[-1].swept):
        return []
    places = [(values_at(each.definition.get("problem", {}), keys), each) for each in records]
    return list({canonical(place): each for place, each in places if None not in place.values()}.values())


def _print_sweep(problems: Sequence["StudyRecord"], reader: "Reader", form: str) -> None:
    from autotune.exports import csv_text, flat, trial_json
    from autotune.study.sweep_table import values_at

    if problems[-1].is_shared:
        note(f"These confirmed the shared setting. Its search is the study {problems[-1].name + SHARED_SUFFIX!r}.")
    keys = next(record.swept for record in reversed(problems) if record.swept)
    rows = [
        {"problem": values_at(record.definition["problem"], keys), **trial_json(trial)}
        for record in problems
        for trial in reader.results(record.id).trials
    ]
    if form == "json":
        print_json(rows)
    elif form == "csv":
        print(csv_text(flat(rows)), end="")
    else:
        print_table(flat(_abridged(rows, problems[-1])))


def _choose(
    siblings: Sequence["StudyRecord"], study: str, device_model: str | None, sibling: int | None
) -> "StudyRecord":
    from autotune.winners.hardware import Target
    from autotune.winners.lookup import asking, listed

    name, numbered = siblings[0].name, dict(enumerate(siblings, 1))
    if device_model is not None:
        target = Target.of(device_model)
        numbered = {number: each for number, each in numbered.items() if target.is_model(each.device)}
        if not numbered:
            raise BadInput(f"{name!r} was not run on {target.model!r}, only on {listed(s.device for s in siblings)}")
    if sibling is not None:
        if sibling not in numbered:
            raise BadInput(f"{name!r} has no sibling {sibling} to show; use one of: {', '.join(map(str, numbered))}")
        return numbered[sibling]
    asked = {each.id for each in asking(siblings, study)}
    newest = max(reversed(numbered.values()), key=lambda each: each.id in asked)
    if len(numbered) > 1:
        which = "the newest with this file's question" if newest.id in asked else "the newest"
        note(f"Showing {which} of {len(numbered)} studies named {name!r}; choose with --device-model or --sibling:")
        for number, each in numbered.items():
            differing = _differences(each, newest)
            remark = f" (differs in {differing})" if differing else ""
            note(f"  {number}: {each.device}, started {moment(each.created)}{' (shown)' if each is newest else remark}")
    return newest


def _differences(sibling: "StudyRecord", shown: "StudyRecord") -> str:
    from autotune.study.software import software_differences

    parts = [part for part, value in sibling.identity.items() if value != shown.identity.get(part)]
    software = software_differences(sibling.environment, shown.environment)
    return ", ".join([*parts, *(f"{name} {version}" for name, (version, _) in software.items())])


def _abridged(rows: Sequence[dict[str, Any]], study: "StudyRecord") -> list[dict[str, Any]]:
    """The parameters that vary, the objective, and the start of each error."""
    names = dict.fromkeys(name for row in rows for name in row["parameters"])
    varied = [name for name in names if len({repr(row["parameters"].get(name)) for row in rows}) > 1] or names
    measured = {key for row in rows for key in row["metrics"]}
    sized = (each for name in study.objectives for each in (name, study.metrics.get(name, {}).get("out_of")) if each)
    objectives = [as_raced(name, measured) for name in sized]  # trials get unequal sizes, so a count comes with its own
    return [
        row
        | {
            "parameters": {name: row["parameters"].get(name) for name in varied},
            "metrics": {name: row["metrics"].get(name) for name in objectives},
            "error": " ".join((row["error"] or "").split())[:_ERROR_WIDTH],
        }
        for row in rows
    ]
