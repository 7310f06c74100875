"""`autotune studies`: what a database holds, and how far each study has come."""

from typing import TYPE_CHECKING, Any

from autotune.cli.options import Db, Json, OptionalStudy
from autotune.cli.printing import note, print_json, print_table, settings
from autotune.wording import counted, goal_text, hardware_text, moment

if TYPE_CHECKING:
    from autotune.winners.status import StudyStatus


def studies(study: OptionalStudy = None, db: Db = None, as_json: Json = False) -> None:
    """List the studies, each with its question, hardware, state and progress."""
    from autotune.store.reader import Reader
    from autotune.winners.status import statuses

    with Reader(db) as reader:
        found = statuses(reader, None if study is None else reader.named(study)[0].name)
    if as_json:
        print_json([_json(status) for status in found])
    elif found:
        print_table([_row(status) for status in found])
    else:
        note(f"{reader.shown} has no studies yet")


def _json(status: "StudyStatus") -> dict[str, Any]:
    study, question = status.asked.study, status.asked.question
    return {
        "study": study.name,
        "sibling": status.sibling,
        "workload": study.workload,
        "problem": question.table("problem"),
        "pinned": question.table("parameters"),
        "objective": study.objectives,
        "require": study.require,
        "device": study.device,
        "device_count": study.device_count,
        "state": status.state,
        "trials": status.trials,
        "trial_budget": status.trial_budget,
        "certifying": status.is_certifying,
        "started": study.created,
        "updated": status.updated,
    }


def _row(status: "StudyStatus") -> dict[str, Any]:
    study = _json(status)
    progress = counted(study["trials"], "trial")
    if study["trial_budget"]:
        progress = f"{study['trials']:,} of {counted(study['trial_budget'], 'trial')}"
    return {
        "study": study["study"],
        "sibling": study["sibling"],
        "state": study["state"],
        "progress": progress + (", in its certificate" if study["certifying"] else ""),
        "hardware": hardware_text(status.asked.study),
        "updated": moment(study["updated"]),
        "goal": goal_text(study["objective"], study["require"]),
        "problem": settings(study["problem"]),
        "pinned": settings(study["pinned"]),
    }
