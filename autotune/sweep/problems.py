"""From a study with a [sweep] table to a study for each of its problems."""

import glob
import itertools
import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from autotune.study.definition import StudyDefinition, change, naming
from autotune.winners.question import canonical
from autotune.wording import assignments, shortened
from workloads.errors import BadInput

MAX_PROBLEMS = 1000


def problems_of(definition: StudyDefinition) -> list[StudyDefinition]:
    """Returns a definition for each combination of the sweep's values, with the last key changing fastest.

    A study with no sweep is its own one problem. Raises BadInput for a pattern that matches no file, a value that is
    listed twice, and more than MAX_PROBLEMS.
    """
    if not definition.sweep:
        return [definition]
    with naming(definition.origin):
        axes = {key: _values(key, entry, definition.folder) for key, entry in definition.sweep.items()}
        if (count := math.prod(map(len, axes.values()))) > MAX_PROBLEMS:
            sizes = " × ".join(f"{len(values):,} of {key}" for key, values in axes.items())
            raise BadInput(
                f"[sweep] has {count:,} problems ({sizes}), and the limit is {MAX_PROBLEMS:,}; "
                "sweep fewer values, or split it into several files"
            )
        for key, values in axes.items():
            _refuse_repeats(key, values)
        search = definition.search
        if search.minutes:  # an "auto" range is cut to the time that one problem has
            search = search.model_copy(update={"minutes": search.minutes / count})
        alike = replace(definition, search=search, swept=tuple(axes))
        return [_problem(alike, dict(zip(axes, values, strict=True))) for values in itertools.product(*axes.values())]


def label(problem: StudyDefinition) -> str:
    """Returns what messages call one problem of a sweep, such as "code=gross, noise=0.003"."""
    return shortened(assignments(problem.swept_values), 200)


def _problem(definition: StudyDefinition, values: dict[str, Any]) -> StudyDefinition:
    tables = {**definition.tables, "problem": dict(definition.tables["problem"]), "sweep": {}}
    tables["search"] = {key: value for key, value in tables["search"].items() if key != "shared"}
    for key, value in values.items():
        change(tables, f"problem.{key}", value)
    return replace(definition, tables=tables)


def _values(key: str, entry: list[Any] | str, folder: Path) -> list[Any]:
    if isinstance(entry, list):
        return entry
    matches = glob.glob(os.path.expanduser(entry), root_dir=folder, recursive=True)
    if not (files := {match for match in matches if os.path.isfile(folder / match)}):
        raise BadInput(f"[sweep] {key} = {entry!r} matches no file; a pattern starts in {folder}")
    return sorted(files, key=_natural_order)


def _natural_order(path: str) -> tuple[list[str | int], str]:
    """A sort key that puts d9.stim before d11.stim."""
    parts = re.split(r"([0-9]+)", path)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path


def _refuse_repeats(key: str, values: list[Any]) -> None:
    first_places: dict[str, int] = {}
    for place, value in enumerate(values, 1):
        first = first_places.setdefault(canonical(value), place)
        if first != place:
            raise BadInput(f"[sweep] {key} has the same value in places {first} and {place}; keep one")
