"""`tuned = "…"` at the top of a study file: pinning what other studies' winners chose."""

import logging
import os
from dataclasses import replace
from typing import Any

from autotune.store.location import Db
from autotune.study.binding import Study, bind
from autotune.study.definition import StudyDefinition, naming
from autotune.study.recipe import Recipe
from autotune.study.sweep_table import values_at
from autotune.winners.hardware import Target
from autotune.winners.lookup import Candidates, cautions, listed
from autotune.winners.promotion import Entry
from autotune.winners.tuned import Applied
from autotune.wording import assignments
from runners.hardware import Hardware
from workloads.contract import Workload
from workloads.errors import BadInput

log = logging.getLogger("autotune")


def bind_tuned(definition: StudyDefinition, db: Db, hardware: Hardware) -> Study:
    """Returns the study on `hardware`, with the parameters of its `tuned` studies pinned. Raises BadInput.

    Later studies override earlier ones, and the study's own [parameters] override all.
    """
    with naming(definition.origin):
        recipe = Recipe.of_study(definition)
        workload = recipe.make()
        pins = _pins(definition, workload, recipe.name, db, hardware) if definition.tuned else {}
    own = definition.tables["parameters"]
    if pins := {name: value for name, value in pins.items() if name not in own}:
        tables = {**definition.tables, "parameters": pins | own}
        definition = replace(definition, tables=tables, tuned_parameters=tuple(pins))
    return bind(definition, recipe, workload, hardware)


def tuned_sentence(definition: StudyDefinition) -> str:
    """Says what `tuned` has pinned."""
    pins = {name: definition.tables["parameters"][name] for name in definition.tuned_parameters}
    return f"Pinned by {listed(definition.tuned)}: {assignments(pins) or 'nothing, since its winner is the default'}."


def _pins(definition: StudyDefinition, workload: Workload, name: str, db: Db, hardware: Hardware) -> dict[str, Any]:
    description, device = workload.describe(hardware), hardware.device
    target = Target(description.device or device.model, device.kind == "gpu", len(hardware.devices))
    pins: dict[str, Any] = {}
    for source in definition.tuned:
        with naming(f"tuned = {source!r}"):
            pins |= _parameters(source, definition, workload, name, db, target)
    if "devices" in pins and "devices" in description.knobs:
        pins["devices"] = min(pins["devices"], definition.search.devices_per_trial(len(hardware.devices)))
    return pins


def _parameters(
    source: str, definition: StudyDefinition, workload: Workload, name: str, db: Db, target: Target
) -> dict[str, Any]:
    """What the winner of `source` chose. `name` is the workload's."""
    file = definition.folder / os.path.expanduser(source)
    is_file = source.lower().endswith(".toml") and os.path.isfile(file)
    candidates = Candidates.read(file if is_file else source, db).of_workload(name).on_model(target)
    entries = [entry for entry in candidates.entries if _is_on_problem(entry, definition, workload)]
    entries = entries or list(candidates.entries)
    if all(entry.winner.parameters == entries[0].winner.parameters for entry in entries):  # as in a shared sweep
        entries = entries[:1]
    if len({entry.question for entry in entries}) > 1:
        raise BadInput(
            f"{candidates.what} has different winners for several questions, and this problem does not pick one. "
            "Name a study file that asks one question, or tune this problem too"
        )
    entry = replace(candidates, entries=entries).single(target)
    for caution in cautions(entry, replace(target, count=None)):
        log.warning(caution)
    return Applied(entry, file.parent).parameters


def _is_on_problem(entry: Entry, definition: StudyDefinition, workload: Workload) -> bool:
    """Whether the entry's problem has this one's content, or has its place in a sweep over the same keys."""
    study = entry.study
    if study.problem_hash == workload.fingerprint or (study.content_hash or "") == workload.content_hash:
        return True
    theirs = values_at(study.problem, study.swept)
    return bool(theirs) and theirs == values_at(definition.shown_problem, study.swept)
