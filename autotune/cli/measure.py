"""`autotune measure`: one configuration, once."""

import shlex

from autotune.cli.options import Changes, Db, Device, Json, Launcher, Seed, StudyFile
from autotune.cli.printing import print_json, print_table, settings, working
from autotune.wording import literal, printable
from workloads.errors import BadInput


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
        print_json(result)
    else:
        print(printable(f"On {result['device']}: {settings(result['parameters'])}"))
        print_table([{"metric": name, "value": value} for name, value in result["metrics"].items()])
