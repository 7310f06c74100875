"""A study's failed trials: their causes, the settings that set them apart, and their messages."""

import re
from collections import defaultdict

from autotune.records import TrialRecord
from autotune.report.blocks import Block, CodeBlock, TableBlock
from autotune.report.view import StudyView
from autotune.wording import counted, finite, settings, shortened, words

MESSAGES_PER_CAUSE = 5
OUTPUT_CHARACTERS = 4000
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def failures(view: StudyView) -> list[Block]:
    """Returns a table of the failed trials by cause, and an example of each common message."""
    causes: dict[str, list[TrialRecord]] = defaultdict(list)
    for trial in view.trials:
        if trial.state == "failed":
            causes[words(trial.cause or "error")].append(trial)
    rows, examples = [], []
    for cause, trials in sorted(causes.items(), key=lambda item: -len(item[1])):
        by_message = defaultdict(list)  # messages that differ only in their numbers are shown once
        for trial in trials:
            by_message[re.sub(r"\d+", "0", headline(trial))].append(trial)
        commonest = sorted(by_message.values(), key=len, reverse=True)[:MESSAGES_PER_CAUSE]
        rows.append([cause, len(trials), _shared(view, trials), headline(commonest[0][0])])
        examples += [_example(view, cause, alike[0], len(alike)) for alike in commonest]
    if not rows:
        return []
    return [TableBlock("Failures by cause", ["cause", "trials", "in common", "commonest message"], rows), *examples]


def headline(trial: TrialRecord) -> str:
    """Returns the start of a trial's error on one line, which is empty if it has none."""
    return shortened(" ".join(_TERMINAL_CODES.sub("", (trial.error or "")[:400]).split()), 160)


def _shared(view: StudyView, failed: list[TrialRecord]) -> str:
    """The parameter values that set these trials apart from all that were measured."""
    found = []
    for name in view.searched:
        bad = {trial.parameters.get(name) for trial in failed}
        good = {trial.parameters[name] for trial in view.measured if name in trial.parameters}
        if None in bad or not good or bad & good:
            continue
        failing, working = ([x for x in map(finite, values) if x is not None] for values in (bad, good))
        if failing and working and min(failing) > max(working):
            found.append(f"{name} ≥ {min(failing)}")
        elif failing and working and max(failing) < min(working):
            found.append(f"{name} ≤ {max(failing)}")
        elif len(bad) == 1 and len(failed) > 1:
            found.append(settings(failed[0].parameters, [name]))
    return ", ".join(found)


def _example(view: StudyView, cause: str, trial: TrialRecord, alike: int) -> CodeBlock:
    title = f"{cause.capitalize()}: trial {trial.number}"
    if alike > 1:
        title += f" and {counted(alike - 1, 'other')} like it"
    parts = [shortened(trial.error or "", OUTPUT_CHARACTERS), (trial.output or "")[-OUTPUT_CHARACTERS:]]
    text = "\n\n".join(part.strip() for part in parts if part.strip()) or "There was no message."
    return CodeBlock(title, _TERMINAL_CODES.sub("", text), note=settings(trial.parameters, view.searched), folded=True)
