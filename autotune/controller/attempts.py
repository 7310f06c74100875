"""A study's earlier attempts at a certificate: how many there were, and which one a run resumes."""

import logging

from autotune.objectives.certificate.plan import CertificatePlan
from autotune.records import Attempt, StudyRecord
from autotune.store.reader import Reader
from autotune.study.binding import Study
from autotune.winners.promotion import reigning

log = logging.getLogger("autotune")


def earlier_attempts(store: Reader, study: Study, record: StudyRecord) -> list[Attempt]:
    """Returns the attempts of this name, problem and device model. Those before a fresh study count too."""
    if study.goal.count is None:
        return []
    key = record.problem_hash, record.device
    alike = {each.id for each in store.studies(record.name) if (each.problem_hash, each.device) == key}
    return [attempt for attempt in store.attempts(record.name) if attempt.study_id in alike]


def attempt_to_resume(store: Reader, study: Study, record: StudyRecord) -> Attempt | None:
    """Returns the study's unfinished attempt, unless there is a newer winner or the study asks for another size.

    An attempt that is given up stays on record, with its share of the 5% spent.
    """
    own = [attempt for attempt in earlier_attempts(store, study, record) if attempt.study_id == record.id]
    if not own or own[-1].state != "running":
        return None
    last, winner = own[-1], reigning(store, record)
    if winner and winner.created > last.created:
        log.info(f"Attempt {last.number} stays unfinished, since another winner was chosen after it began.")
        return None
    if CertificatePlan.is_as_asked(study, last):
        return last
    size = f"confirm_shots = {last.units}"
    if last.max_count or study.definition.search.max_failures:
        size += f" and max_failures = {last.max_count or 'none'}"
    log.info(f"Attempt {last.number} stays unfinished, since it has {size}.")
    return None
