"""`autotune trials`: every trial of a study."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from autotune.cli.options import Db, DeviceModel, Json, StoredStudy, chosen_format
from autotune.cli.printing import (
    NumberText,
    fits,
    full_digits,
    note,
    print_json,
    print_paragraph,
    print_table,
    settings,
)
from autotune.records import MULTIPLE, SHARED_SUFFIX, as_raced
from autotune.wording import metric_text, moment, number, plain_name, rate_text, shortened
from workloads.errors import BadInput

if TYPE_CHECKING:
    from autotune.records import StudyRecord, TrialRecord
    from autotune.store.reader import Reader

_REMARK_WIDTH = 80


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
        found = reader.results(record.id).trials
    rows = [trial_json(trial) for trial in found]
    if chosen == "json":
        print_json(rows)
    elif not rows:
        note(f"{record.name!r} has no trials yet")
    elif chosen == "csv":
        print(csv_text(flat(rows)), end="")
    else:
        _print_table(found, record, [{}] * len(found))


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
    places = [(values_at(each.problem, keys), each) for each in records]
    return list({canonical(place): each for place, each in places if None not in place.values()}.values())


def _print_sweep(problems: Sequence["StudyRecord"], reader: "Reader", form: str) -> None:
    from autotune.exports import csv_text, flat, trial_json
    from autotune.study.sweep_table import values_at

    if problems[-1].is_shared:
        note(f"These confirmed the shared setting. Its search is the study {problems[-1].name + SHARED_SUFFIX!r}.")
    keys = next(record.swept for record in reversed(problems) if record.swept)
    found = [(record, trial) for record in problems for trial in reader.results(record.id).trials]
    rows = [{"problem": values_at(record.definition["problem"], keys), **trial_json(trial)} for record, trial in found]
    if form == "json":
        print_json(rows)
    elif form == "csv":
        print(csv_text(flat(rows)), end="")
    else:
        _print_table([trial for _, trial in found], problems[-1], [row["problem"] for row in rows])


def _choose(
    siblings: Sequence["StudyRecord"], study: str, device_model: str | None, sibling: int | None
) -> "StudyRecord":
    from autotune.winners.hardware import Target
    from autotune.winners.lookup import asking, listed

    name, numbered = siblings[0].name, dict(enumerate(siblings, 1))
    if device_model is not None:
        target = Target.of(device_model)
        numbered = {place: each for place, each in numbered.items() if target.is_model(each.device)}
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
        for place, each in numbered.items():
            differing = _differences(each, newest)
            remark = f" (differs in {differing})" if differing else ""
            note(f"  {place}: {each.device}, started {moment(each.created)}{' (shown)' if each is newest else remark}")
    return newest


def _differences(sibling: "StudyRecord", shown: "StudyRecord") -> str:
    from autotune.study.software import software_differences

    parts = [part for part, value in sibling.identity.items() if value != shown.identity.get(part)]
    software = software_differences(sibling.environment, shown.environment)
    return ", ".join([*parts, *(f"{name} {version}" for name, (version, _) in software.items())])


def _print_table(trials: Sequence["TrialRecord"], study: "StudyRecord", problems: Sequence[dict[str, Any]]) -> None:
    """Prints the parameters that vary, the metrics that the study names, and why a trial cannot win."""
    from autotune.cli.side_by_side import named_metrics
    from autotune.exports import flat

    varied = _varied(trials, study)
    measured = next((trial.metrics for trial in trials if trial.metrics), {})
    named = named_metrics(study, (plain_name(name, measured) for name in study.objectives))
    rows: list[dict[str, Any]] = []
    for trial, problem in zip(trials, problems, strict=True):
        parameters = {name: trial.parameters.get(name) for name in varied}
        rows.append(
            {
                "problem": problem,
                "number": trial.number,
                "state": trial.state,
                "parameters": {k: NumberText(f"{v:.4g}") if type(v) is float else v for k, v in parameters.items()},
                "metrics": {title: text for name in named for title, text in _figures(trial, name, study).items()},
            }
        )
    if not fits(flat(rows)):  # as one text at the end, the parameters can go under each row
        for row in rows:
            row["settings"] = settings({k: v for k, v in row.pop("parameters").items() if v is not None})
    for row, trial in zip(rows, trials, strict=True):
        remark = trial.error or ("misses the requirements" if trial.violation > 0 else "")
        row["remark"] = shortened(" ".join(remark.split()), _REMARK_WIDTH)
    print_table(flat(rows))
    if multiples := sorted({trial.metrics[MULTIPLE] for trial in trials if MULTIPLE in trial.metrics}):
        what = study.metrics[named[0]].get("amplified_by")
        print_paragraph(f"Amplified figures are from {' or '.join(map(number, multiples))} times the {what}.")


def _varied(trials: Sequence["TrialRecord"], study: "StudyRecord") -> list[str]:
    """A fixed parameter that is merely inactive in some trials does not count. Failing any, the searched ones do."""
    from autotune.winners.question import fixed_values

    fixed, varied = fixed_values(study), []
    names = dict.fromkeys(name for trial in trials for name in trial.parameters)
    for name in names:
        holders = [trial for trial in trials if name in trial.parameters or name not in fixed]
        if len({repr(trial.parameters.get(name)) for trial in holders}) > 1:
            varied.append(name)
    return varied or [name for name in names if name not in fixed]


def _figures(trial: "TrialRecord", name: str, study: "StudyRecord") -> dict[str, NumberText]:
    """Trials get unequal sizes, so a count comes with its own total and rate."""
    declared, metrics = study.metrics.get(name, {}), trial.metrics
    if declared.get("kind") != "count" or not (out_of := declared.get("out_of")):
        return {name: NumberText(metric_text(name, metrics, declared, full_digits(name)))}
    count, units = (metrics.get(as_raced(each, metrics)) for each in (name, out_of))
    if count is None or not units:
        return {}
    titles = (name, out_of, declared.get("rate") or f"{name} / {out_of}")
    if MULTIPLE in metrics:
        titles = (as_raced(name, metrics), out_of, "rate")
    texts = number(count), number(units), rate_text(count / units)
    return dict(zip(titles, map(NumberText, texts), strict=True))
