"""Running a study from Python."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from autotune.controller.run import run_study
from autotune.errors import Unmet
from autotune.measuring.recipe import callable_name
from autotune.store.location import Db
from autotune.study.allocation import checked_launcher
from autotune.study.definition import define, parse_changes, read_study


def tune(
    study: str | os.PathLike[str] | Mapping[str, Any] | Callable[..., Any],
    parameters: Mapping[str, Any] | None = None,
    *,
    defaults: Mapping[str, Any] | None = None,
    minimize: str | Sequence[str] | None = None,
    maximize: str | Sequence[str] | None = None,
    require: str | Sequence[str] | None = None,
    trials: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    name: str | None = None,
    db: Db = None,
    fresh: bool = False,
    device: str = "auto",
    launcher: str = "local",
) -> dict[str, Any]:
    """Runs or resumes a study, and returns what `autotune run --json` prints.

    `study` is a study file, its tables as a mapping, a Workload class, or a function that takes the parameters as
    keywords. The other arguments replace the study's keys of the same name. The result's "best" is None where no
    configuration met the requirements. Raises BadInput for a faulty study, and RuntimeError where nothing would run.
    """
    changes = {f"parameters.{key}": value for key, value in (parameters or {}).items()}
    changes |= {f"defaults.{key}": value for key, value in (defaults or {}).items()}
    if minimize or maximize:
        changes |= {"objective.minimize": _typed(minimize or []), "objective.maximize": _typed(maximize or [])}
    changes |= parse_changes((), trials=trials, minutes=minutes, seed=seed)
    if require is not None:
        changes["objective.require"] = _typed(require)
    changes = _plain(changes)
    if isinstance(study, str | os.PathLike):
        definition = read_study(Path(study), changes, name)
    else:
        tables = _plain(study) if isinstance(study, Mapping) else {"workload": study}
        if parameters is not None and not isinstance(study, Mapping):
            tables["parameters"] = {}  # they are the whole table, so that nothing else is searched
        workload = tables.get("workload", "study")
        name = name or (workload.rpartition(":")[2] if isinstance(workload, str) else callable_name(workload))
        definition = define(tables, changes, name, name, Path.cwd())
    result = run_study(definition, db, checked_launcher(launcher, device), fresh)
    if result.ending is not None and not isinstance(result.ending, Unmet):
        raise result.ending
    return result.json()


def _typed(names: str | Sequence[str]) -> str | list[str]:
    return names if isinstance(names, str) else list(names)


def _plain(value: Any) -> Any:
    """With NumPy's arrays and numbers as Python's own."""
    if isinstance(value, Mapping):
        return {key: inner if key == "problem" else _plain(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
