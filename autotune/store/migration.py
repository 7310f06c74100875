"""Reading records of format 1. They are completed as they are read, and their rows are never rewritten."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from autotune.records import TrialRecord, Winner
from workloads.registry import scrub, without_secrets

# What release 0.1.0's workloads would have declared. These tables describe that release, and do not follow later ones.
_EFFORT_KEYS = {
    "relay": ["shots"],
    "tensor_network": ["path_seconds", "sample_above_seconds"],
    "sci": ["checkpoint"],
}
_ANSWER_PARAMETERS = {
    "relay": [
        *("gamma0", "gamma_low", "gamma_high", "gamma_seed"),
        *("pre_iterations", "leg_iterations", "legs", "solutions", "precision"),
    ],
    "tensor_network": ["precision", "gpu_dot"],
    "sci": ["selector", "growth", "screening", "final_rounds", "width", "learning_rate", "train_steps"],
}


def upgraded_study(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of a stored StudyRecord of any format, as the present format has them."""
    if "effort_keys" in fields:
        return fields
    workload, definition = fields["workload"], dict(fields["definition"])
    if "problem" in definition:
        definition["problem"] = without_secrets(workload, definition["problem"])
    snippet = fields["snippet"].replace(f"autotune.best({fields['name']!r})", "{best}")
    return fields | {
        "format": 1,
        "definition": definition,
        "snippet": _upgraded_snippet(snippet, workload),
        "effort_keys": _EFFORT_KEYS.get(workload, []),
        "answer_parameters": _ANSWER_PARAMETERS.get(workload, []),
    }


def _upgraded_snippet(snippet: str, workload: str) -> str:
    """The kernels' code used variables or relative paths that it did not supply, so it is shown as a comment."""
    if workload not in _EFFORT_KEYS:
        return snippet
    usage = snippet.removeprefix("import autotune").strip().replace("{best}", "parameters")
    return "\n".join(["parameters = {best}", *(f"# {line}" for line in usage.splitlines())])


def upgraded_trial(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of a stored TrialRecord of any format, as the present format has them.

    A trial of format 1 says only in its message that it was killed from outside, or how its program exited. The
    patterns are release 0.1.0's wording, which no later change to a message affects.
    """
    if "killed" in fields:
        return fields
    error = fields.get("error") or ""
    killed = fields.get("cause") == "crash" and re.search(r"killed by SIG(KILL|TERM)|was lost", error) is not None
    exited = re.match(r"the command exited with status (\d+)", error)
    return fields | {"killed": killed, "exit_status": int(exited[1]) if exited else None}


@dataclass(frozen=True)
class Scrubber:
    """Hides one study's secrets, since records of format 1 quote a program's output as it was.

    `problem` is the study's [problem] table, with the secrets in the clear.
    """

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
