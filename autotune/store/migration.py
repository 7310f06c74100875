"""Reading records of format 1. They are completed as they are read, and their rows are never rewritten."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from autotune.records import TrialRecord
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
    """The fields of a stored StudyRecord of any format, as the present format has them."""
    if "effort_keys" in fields:
        return fields
    workload, definition = fields["workload"], dict(fields["definition"])
    if "problem" in definition:
        definition["problem"] = without_secrets(workload, definition["problem"])
    return fields | {
        "definition": definition,
        "snippet": fields["snippet"].replace(f"autotune.best({fields['name']!r})", "{best}"),
        "effort_keys": _EFFORT_KEYS.get(workload, []),
        "answer_parameters": _ANSWER_PARAMETERS.get(workload, []),
    }


def upgraded_trial(trial: TrialRecord, study_fields: Mapping[str, Any]) -> TrialRecord:
    """`trial` without the secrets that its study, given as it is stored, holds in the clear."""
    workload, problem = study_fields["workload"], study_fields["definition"].get("problem", {})
    if trial.error is None and trial.output is None:
        return trial
    return replace(
        trial,
        error=trial.error and scrub(trial.error, workload, problem),
        output=trial.output and scrub(trial.output, workload, problem),
    )
