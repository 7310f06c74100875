"""`autotune measure`: one configuration, once."""

from autotune.cli.options import Changes, Device, Json, Launcher, Seed, StudyFile
from autotune.cli.printing import print_json, print_table, printable, settings


def measure(
    study: StudyFile,
    seed: Seed = None,
    device: Device = "auto",
    launcher: Launcher = "local",
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Measure one configuration on exactly the stated problem, and store nothing.

    Searched parameters take their default.
    """
    from autotune.study.definition import parse_changes, read_study
    from workloads.registry import refuse_hidden

    definition = read_study(study, parse_changes(changes, seed=seed))
    refuse_hidden(definition.tables["workload"], definition.tables["problem"])

    from autotune.cli.progress import ProgressBar
    from autotune.controller.single import measure_study
    from autotune.study.allocation import checked_launcher

    with ProgressBar():
        result = measure_study(definition, checked_launcher(launcher, device))
    if as_json:
        print_json(result)
    else:
        print(printable(f"On {result['device']}: {settings(result['parameters'])}"))
        print_table([{"metric": name, "value": value} for name, value in result["metrics"].items()])
