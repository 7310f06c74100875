"""Where each stored study stands: whether it runs, how far it is, and what became of its winner."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from autotune.records import StudyResults
from autotune.store.reader import Reader
from autotune.study.definition import SearchTable
from autotune.winners.promotion import current_entries
from autotune.winners.question import Asked, asked_by
from search_spaces.space import config_key

StudyState = Literal["running", "finished", "superseded", "retired", "stopped", "failed"]


@dataclass(frozen=True)
class StudyStatus:
    """A stored study, as `autotune studies` lists it."""

    asked: Asked
    sibling: int  # its number among the studies of its name, from 1
    state: StudyState
    trials: int  # the configurations whose trial has ended
    trial_budget: int | None  # that its first run asked for
    is_certifying: bool
    updated: str


def statuses(reader: Reader, name: str | None) -> list[StudyStatus]:
    """Returns the status of the studies called `name`, or of all, by name and oldest first."""
    studies, winners = reader.studies_and_winners(name)
    reigning = {entry.study.id for entry in current_entries(studies, winners)}
    running, numbers = reader.running(studies), Counter[str]()
    found = []
    for asked in asked_by(sorted(studies, key=lambda study: study.name)).values():
        study, results = asked.study, reader.stored_results(asked.study.id)
        numbers[study.name] += 1
        ended = [trial for trial in results.trials if trial.was_tried]
        trials = len({config_key(trial.parameters) for trial in ended})
        budget = SearchTable.model_construct(**study.definition.get("search", {})).trial_budget
        times = [study.created, *(trial.finished or trial.started for trial in results.trials)]
        times += [winner.created for winner in results.winners] + [attempt.created for attempt in results.attempts]
        state = "running" if study.id in running else _state_at_rest(results, study.id in reigning)
        if budget and (trials > budget or state not in ("running", "stopped")):
            budget = None  # a later run raised it, or the space or the time ended first
        is_certifying = bool(results.attempts) and results.attempts[-1].state == "running"
        found.append(StudyStatus(asked, numbers[study.name], state, trials, budget, is_certifying, max(times)))
    return found


def _state_at_rest(results: StudyResults, reigns: bool) -> StudyState:
    if results.winners:
        winner = results.winners[-1]
        if winner.retired:
            return "retired"
        if not reigns:
            return "superseded"
        return "stopped" if any(trial.started > winner.created for trial in results.trials) else "finished"
    if results.attempts and results.attempts[-1].state == "failed":
        return "failed"
    trials = results.trials
    was_cut_off = not trials or not trials[-1].finished or trials[-1].cause == "interrupted"
    return "stopped" if was_cut_off or any(trial.scores and not trial.violation for trial in trials) else "failed"
