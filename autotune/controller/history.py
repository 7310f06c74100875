"""A study's trials, in the store and in memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from datetime import datetime

from autotune.records import SampleRecord, StudyRecord, TrialRecord, now
from autotune.search.outcome import TrialOutcome
from autotune.store.writer import Store
from search_spaces.space import config_key

SAME_FAILURES = 5
MOST_KILLS = 3


class TrialHistory:
    """The trials of one study. Opening it closes those that a killed controller left running."""

    def __init__(self, store: Store, record: StudyRecord) -> None:
        self._store, self.record = store, record
        self.trials: list[TrialRecord] = []  # as they ended
        self.latest: dict[Hashable, TrialRecord] = {}  # per configuration; these count against `trials`
        for trial in store.trials(record.id):
            if trial.state == "running":
                self.add(replace(trial.abandoned(), finished=now()))
            else:
                self._remember(trial)

    def add(self, trial: TrialRecord, samples: Sequence[SampleRecord] = ()) -> None:
        self._store.finish_trial(self.record.id, trial, samples)
        self._remember(trial)

    def ranked(self) -> list[TrialRecord]:
        """The trials that met the requirements, best first."""
        fit = [trial for trial in self.latest.values() if trial.scores and not trial.violation]
        return sorted(fit, key=lambda trial: tuple(trial.scores))

    def scored(self, samples: Sequence[SampleRecord]) -> list[tuple[TrialRecord, list[SampleRecord]]]:
        """The trials that have scores, each with those of `samples` that are its own."""
        of_trial: dict[int | None, list[SampleRecord]] = defaultdict(list)
        for sample in samples:
            of_trial[sample.trial].append(sample)
        return [(trial, of_trial[trial.number]) for trial in self.latest.values() if trial.scores]

    def rescore(self, score: Callable[[Sequence[SampleRecord]], Sequence[float]]) -> None:
        """Scores every trial again from its samples, after a change of objective."""
        for trial, samples in self.scored(self._store.samples(self.record.id)):
            rescored = replace(trial, scores=tuple(score(samples)))
            if rescored.scores != tuple(trial.scores):
                self._store.finish_trial(self.record.id, rescored)
                self.latest[config_key(trial.parameters)] = rescored

    def is_broken(self) -> bool:
        """Whether nothing has run, and not merely because it is infeasible."""
        trials = self.latest.values()
        return not any(trial.scores for trial in trials) and any(trial.cause != "infeasible" for trial in trials)

    def common_failure(self) -> TrialRecord | None:
        """The last trial, if the study began with nothing but failures and the last five failed alike."""
        if not self.is_broken():
            return None
        last = [trial for trial in self.latest.values() if trial.cause != "infeasible"][-SAME_FAILURES:]
        kinds = {_kind_of_failure(trial) for trial in last}
        return last[-1] if len(last) == SAME_FAILURES and len(kinds) == 1 else None

    def killed(self) -> list[TrialRecord]:
        """Trials whose worker was killed from outside, which says nothing about their configuration."""
        kills = Counter(config_key(trial.parameters) for trial in self.trials if trial.killed)
        return [trial for key, trial in self.latest.items() if trial.killed and kills[key] < MOST_KILLS]

    def _remember(self, trial: TrialRecord) -> None:
        self.trials.append(trial)
        if trial.was_tried:
            self.latest[config_key(trial.parameters)] = trial


def _kind_of_failure(trial: TrialRecord) -> Hashable:
    """What trials that failed alike have in common. Their messages do not count, since those quote their values.

    Many programs exit with 1 whatever went wrong, so the words of the last line that they printed count too.
    """
    last_line = (trial.output or "").rpartition("\n")[2] if trial.exit_status else ""
    words = [word for word in last_line.split() if not any(map(str.isdigit, word))]
    return trial.cause, trial.killed, trial.raised_at, trial.exit_status, *words


def outcome_of(trial: TrialRecord) -> TrialOutcome:
    """Returns what a search is told of a trial that has ended."""
    took = datetime.fromisoformat(trial.finished or trial.started) - datetime.fromisoformat(trial.started)
    return TrialOutcome(trial.scores, trial.violation, trial.cause == "out_of_memory", max(took.total_seconds(), 0.0))
