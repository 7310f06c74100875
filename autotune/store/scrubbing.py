"""Taking a problem's secrets out of the records of format 1, which quote a program's output as it was."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from autotune.records import TrialRecord, Winner
from workloads.registry import scrub


@dataclass(frozen=True)
class Scrubber:
    """Hides one study's secrets. `problem` is its [problem] table, with the secrets in the clear."""

    workload: str
    problem: Mapping[str, Any]

    def trial(self, trial: TrialRecord) -> TrialRecord:
        """Returns `trial` with no secret in its error or its output."""
        if trial.error is None and trial.output is None:
            return trial
        return replace(trial, error=self._text(trial.error), output=self._text(trial.output))

    def winner(self, winner: Winner) -> Winner:
        """Returns `winner` with no secret in a finalist's error, which its verdict may quote."""
        finalists = tuple(replace(each, error=self._text(each.error)) for each in winner.finalists)
        if finalists == tuple(winner.finalists):
            return winner
        verdict = tuple(scrub(sentence, self.workload, self.problem) for sentence in winner.verdict)
        return replace(winner, finalists=finalists, verdict=verdict)

    def _text(self, text: str | None) -> str | None:
        return text and scrub(text, self.workload, self.problem)
