"""`autotune measure`: one configuration, once."""

import shlex
from typing import TYPE_CHECKING

from autotune.cli.options import Changes, Db, Device, Json, Launcher, Seed, StudyFile
from autotune.cli.printing import full_digits, print_json, print_paragraph, print_table, settings, working
from autotune.wording import counted, literal, plain_name
from workloads.errors import BadInput

if TYPE_CHECKING:
    from autotune.controller.single import Measured


def measure(
    study: StudyFile,
    seed: Seed = None,
    device: Device = "auto",
    launcher: Launcher = "local",
    changes: Changes = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Measure one configuration on exactly the stated problem, and store nothing.

    Searched parameters take their default. The database is read only for the study's `tuned`.
    """
    from autotune.study.definition import parse_changes, read_study
    from autotune.sweep.problems import problems_of
    from workloads.registry import refuse_hidden

    definition = read_study(study, parse_changes(changes, seed=seed))
    if definition.sweep:
        problems = problems_of(definition)
        if len(problems) > 1:
            picks = " ".join(
                f"--set {shlex.quote(f'problem.{key}={literal(value)}')}"
                for key, value in problems[0].swept_values.items()
            )
            raise BadInput(f"{study} sweeps {len(problems):,} problems, and measure takes one; pick it as in {picks}")
        definition = problems[0]
    refuse_hidden(definition.tables["workload"], definition.tables["problem"])

    from autotune.controller.single import measure_study
    from autotune.study.allocation import checked_launcher

    with working():
        result = measure_study(definition, checked_launcher(launcher, device), db)
    if as_json:
        print_json(result.json())
    else:
        _print_measured(result)


def _print_measured(result: "Measured") -> None:
    """The metrics that the study names come first. A count's text holds its total and its rate."""
    from autotune.cli.winner_summary import INDENT, print_labelled

    study, metrics = result.study, result.metrics
    devices = counted(study.ranks(result.parameters), "device")
    print_paragraph(f"Measured {study.definition.name} on {study.device_model}, with {devices}")
    problem, parameters = study.definition.shown_problem, study.effective(result.parameters)
    print_labelled({"Problem": settings(problem), "Parameters": settings(parameters)})
    counts = [metric for name, metric in study.goal.metrics.items() if metric.out_of in metrics and name in metrics]
    implied = {name for metric in counts for name in (metric.out_of, metric.rate)}
    rows = []
    for name in dict.fromkeys(plain_name(each, metrics) for each in [*study.goal.named, *metrics]):
        if name in metrics and name not in implied:
            rows.append({"metric": name, "value": study.goal.text(name, metrics, full_digits(name))})
    print()
    print_table(rows, INDENT)
