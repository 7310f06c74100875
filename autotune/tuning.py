"""Running a study from Python."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from autotune.controller.run import RunResult, run_study
from autotune.errors import Stopped, StudyFailed
from autotune.progress import current_bar
from autotune.store.location import Db
from autotune.study.allocation import checked_launcher
from autotune.study.definition import StudyDefinition, define, parse_changes, read_study
from autotune.study.recipe import callable_name
from autotune.sweep.run import SweepResult, run_sweep
from runners.launch.launcher import Launcher
from workloads.errors import BadInput

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler

log = logging.getLogger("autotune")


def tune(
    study: str | os.PathLike[str] | Mapping[str, Any] | Callable[..., Any],
    parameters: Mapping[str, Any] | None = None,
    *,
    problem: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Iterable[Any] | str] | None = None,
    shared: bool | None = None,
    setup: Callable[..., Any] | None = None,
    reference: Callable[..., Any] | None = None,
    tolerance: float | None = None,
    absolute_tolerance: float | None = None,
    defaults: Mapping[str, Any] | None = None,
    minimize: str | Sequence[str] | None = None,
    maximize: str | Sequence[str] | None = None,
    require: str | Sequence[str] | None = None,
    trials: int | None = None,
    minutes: float | None = None,
    sampler: "str | BaseSampler | None" = None,
    seed: int | None = None,
    name: str | None = None,
    db: Db = None,
    fresh: bool = False,
    device: str = "auto",
    launcher: str = "local",
) -> dict[str, Any]:
    """Runs or resumes a study, and returns what `autotune run --json` prints.

    The measurements run in worker processes, and every trial is stored as it ends. The same call again resumes the
    study; after an edit to the measured code, it starts a new one. Arguments from `parameters` to `seed` replace the
    study's own keys. Within `show_progress`, it says what `autotune run` says while it works.

    Args:
        study: What to tune: a study file, its tables as a mapping, a Workload class, or a function. A function takes
            the problem's keys and the parameters as keywords, and may return a cost or a mapping of metrics.
        parameters: The values to search, by name. Each is a list, a range such as `{"low": 1, "high": 9}` or
            `autotune.Integer(1, 9)`, one value to pin, or "auto" for the workload's own suggestion.
        problem: Keys of [problem], which say what is computed, such as `{"size": 4096}`.
        sweep: Keys of [problem], each with its values or a pattern of files. Every combination is a problem with a
            winner of its own, which `autotune.best(name, where={"size": 4096})` finds.
        shared: Whether a sweep finds one setting for all its problems.
        setup: Makes a function's inputs from the problem's keys, outside the timing. It returns the function's first
            arguments, or a mapping of keywords. Every call gets them as they were made.
        reference: Gives the right result from the same inputs, by returning it or by writing it into them. A
            configuration that does not match it fails, and what the function returns is then a result and no cost.
        tolerance: The relative error that an entry of the result may have. Default: by the coarsest type among the
            inputs and the reference's result, such as 1e-9 for float64 and 1e-4 for float32.
        absolute_tolerance: An error that is allowed besides, for results that should be zero. Default: 0.
        defaults: The configuration in use today, with which the winner is compared.
        minimize: A metric to make small, or several for a Pareto front. A function has "seconds",
            "peak_memory_bytes", "value" (the number it returns) and the keys of a mapping that it returns. With no
            objective, "value" is minimized, or "seconds" where all configurations return the same number.
        maximize: The same, for metrics to make large.
        require: Conditions on metrics or parameters that a winner must meet, such as "peak_memory_bytes < 2e9".
        trials: How many configurations to try, for each problem and counting those of earlier runs. Default: 40,
            unless `minutes` is set.
        minutes: The time limit of this run, with the final comparison.
        sampler: What proposes the trials: "bandit" (the default), "gp", "tpe", "cmaes", "nsga2", "random", "grid", a
            "module:factory", or an Optuna sampler object.
        seed: The seed of the search and of the inputs. Default: 0.
        name: The name under which `autotune.best` finds the winner. Default: that of the file, class or function.
        db: An SQLite file, a PostgreSQL URL, or ":memory:" to keep nothing. Default: $AUTOTUNE_DB, or autotune.db.
        fresh: Whether to start a new study even where an earlier one could resume.
        device: "cpu", "gpu", or "auto" for the GPUs if there are any.
        launcher: How workers start: "local", "mpiexec", "srun", or a whole command such as "mpiexec -n 16".

    Returns:
        A dict with the "study"'s name, the "device" model, the "trials", and "best": the winner's "parameters" and
        "metrics", or None where no configuration met the requirements. "measured" is False, and a warning is logged,
        where the study had already finished and its stored winner is returned. A sweep adds "problems", each with its
        "problem" table, its own "best" and "trials", and the "error" that left it without a winner, if any. The
        sweep's "best" is the shared winner, or None.

    Raises:
        BadInput: The study or an argument is faulty. The message names the cure.
        RuntimeError: Every trial failed, or the time ran out before there was a winner; in a sweep, on every problem.

    Example:
        >>> def kernel(block):
        ...     for start in range(0, 2**16, block):
        ...         sum(range(start, start + block))
        >>> result = autotune.tune(kernel, {"block": [4, 64, 1024]}, defaults={"block": 4})
        >>> kernel(**result["best"]["parameters"])
    """
    changes = {f"parameters.{key}": value for key, value in (parameters or {}).items()}
    changes |= {f"defaults.{key}": value for key, value in (defaults or {}).items()}
    if minimize or maximize:
        changes["objective.minimize"] = _as_in_toml(minimize or [])
        changes["objective.maximize"] = _as_in_toml(maximize or [])
    changes |= parse_changes((), trials=trials, minutes=minutes, sampler=sampler, seed=seed)
    if require is not None:
        changes["objective.require"] = _as_in_toml(require)
    function = {
        "setup": setup,
        "reference": reference,
        "tolerance": tolerance,
        "absolute_tolerance": absolute_tolerance,
    }
    changes |= {f"function.{key}": value for key, value in function.items() if value is not None}
    changes = _plain(changes | parse_changes((), shared=shared))
    for table, given in (("problem", problem), ("sweep", sweep)):
        if not isinstance(given, Mapping | None):
            raise BadInput(f"{table}= takes a mapping from keys of the problem, not a {type(given).__name__}")
        changes |= {f"{table}.{key}": value for key, value in (given or {}).items()}
    if twice := sorted((problem or {}).keys() & (sweep or {}).keys()):
        raise BadInput(f"{twice[0]} is in both problem= and sweep=; keep one")
    if isinstance(study, str | os.PathLike):
        definition = read_study(Path(study), changes, name)
    else:
        tables = _plain(study) if isinstance(study, Mapping) else {"workload": study}
        if parameters is not None and not isinstance(study, Mapping):
            tables["parameters"] = {}  # they are the whole table, so that nothing else is searched
        workload = tables.get("workload", "study")
        if not name:
            name = workload.rpartition(":")[2] if isinstance(workload, str) else callable_name(workload)
        definition = define(tables, changes, name, name, Path.cwd())
    result = run_definition(definition, db, checked_launcher(launcher, device), fresh)
    has_winners = isinstance(result, SweepResult) and any(each.ending is None for each in result.problems)
    if isinstance(result.ending, Stopped) or (isinstance(result.ending, StudyFailed) and not has_winners):
        raise result.ending
    if not result.measured:
        log.warning(
            f"Nothing was measured: the study {definition.name!r} had already finished, and its winner stands. "
            "Pass fresh=True to measure again."
        )
    return result.json()


def run_definition(definition: StudyDefinition, db: Db, launcher: Launcher, fresh: bool) -> RunResult | SweepResult:
    """Runs a study or a sweep, and shows its progress if a bar is open."""
    bar = current_bar()
    if bar is None:
        return (run_sweep if definition.sweep else run_study)(definition, db, launcher, fresh)
    if not definition.sweep:
        return run_study(definition, db, launcher, fresh, bar.show)
    try:
        return run_sweep(definition, db, launcher, fresh, bar.show, bar.show_problem)
    finally:
        bar.end_sweep()


def _as_in_toml(names: str | Sequence[str]) -> str | list[str]:
    return names if isinstance(names, str) else list(names)


def _plain(value: Any) -> Any:
    """Returns `value` with NumPy's arrays and numbers as Python's own, except in the problem and the sweep."""
    if isinstance(value, Mapping):
        return {key: inner if key in ("problem", "sweep") else _plain(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
