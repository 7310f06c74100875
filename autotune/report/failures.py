"""A study's failed trials: their causes, the settings that set them apart, and their messages."""

import re
from collections import defaultdict
from collections.abc import Sequence

from autotune.records import TrialRecord
from autotune.report.blocks import Block, CodeBlock, TableBlock
from autotune.report.failure_rules import failure_rules
from autotune.report.view import StudyView
from autotune.wording import counted, settings, shortened, words
from search_spaces.space import config_key

MESSAGES_PER_CAUSE = 5
OUTPUT_CHARACTERS = 4000
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def failures(view: StudyView) -> list[Block]:
    """Returns a table of the failed trials by cause, and an example of each common message."""
    causes: dict[str, list[TrialRecord]] = defaultdict(list)
    for trial in view.trials:
        if trial.state == "failed":
            causes[_cause(trial)].append(trial)
    rows, examples = [], []
    for cause, trials in sorted(causes.items(), key=lambda item: -len(item[1])):
        by_message = defaultdict(list)  # messages that differ only in their numbers are shown once
        for trial in trials:
            by_message[re.sub(r"\d+", "0", headline(trial))].append(trial)
        commonest = sorted(by_message.values(), key=len, reverse=True)[:MESSAGES_PER_CAUSE]
        rows.append([cause, len(trials), _in_common(view, trials), headline(commonest[0][0])])
        examples += [_example(view, cause, alike[0], len(alike)) for alike in commonest]
    if not rows:
        return []
    columns = ["cause", "trials", "in common", "commonest message"]
    note = "No trial worked with the settings under “in common”. A pattern that chance could explain is not shown."
    return [TableBlock("Failures by cause", columns, rows, note), *examples]


def headline(trial: TrialRecord) -> str:
    """Returns the start of a trial's error on one line, which is empty if it has none."""
    return shortened(" ".join(_TERMINAL_CODES.sub("", (trial.error or "")[:400]).split()), 160)


def _cause(trial: TrialRecord) -> str:
    return "killed from outside" if trial.killed else words(trial.cause or "error")


def _in_common(view: StudyView, failed: Sequence[TrialRecord]) -> str:
    """The settings with which these trials failed and no trial worked."""
    if not failed[0].is_own_failure:
        return "nothing: their settings were not the cause"
    configs = list({config_key(trial.parameters): trial.parameters for trial in failed}.values())
    if len(configs) == 1:
        return "too few to tell"
    rules = failure_rules(configs, [trial.parameters for trial in view.measured], view.searched)
    if not rules:
        return "no pattern beyond chance" if view.measured else "unknown, since no trial worked"
    text, covered = "; or ".join(rule.text for rule in rules), sum(rule.failures for rule in rules)
    return text if covered == len(configs) else f"{text} ({covered} of {len(configs)})"


def _example(view: StudyView, cause: str, trial: TrialRecord, alike: int) -> CodeBlock:
    title = f"{cause.capitalize()}: trial {trial.number}"
    if alike > 1:
        title += f" and {counted(alike - 1, 'other')} like it"
    parts = [shortened(trial.error or "", OUTPUT_CHARACTERS), (trial.output or "")[-OUTPUT_CHARACTERS:]]
    text = "\n\n".join(part.strip() for part in parts if part.strip()) or "There was no message."
    return CodeBlock(title, _TERMINAL_CODES.sub("", text), note=settings(trial.parameters, view.searched), folded=True)
