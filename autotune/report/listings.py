"""The parts of a study that are read rather than drawn: certificates, trials, and how to repeat it."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping
from typing import Any

import tomli_w

from autotune.report.blocks import Block, CodeBlock, Facts, Sentences, TableBlock
from autotune.report.failures import headline
from autotune.report.view import StudyView
from autotune.wording import amount, finite, literal, moment, settings, shortened, words


def certificate(view: StudyView) -> list[Block]:
    """Returns a table of the attempts at a certificate, and the last one's verdict."""
    if not view.attempts:
        return []
    count = view.attempts[-1].count
    rate, noun = view.metric(count).get("rate"), view.metric(count).get("out_of") or "units"
    first = [
        count,
        str(rate),
        f"default_{count}",
        f"default_{noun}",
        f"{rate}_upper",
        "confidence",
        f"{rate}_per_round",
        "paired_p_value",
    ]
    first += [f"only_winner_{count}", f"only_default_{count}"]
    names = [name for name in first if any(name in attempt.metrics for attempt in view.attempts)]
    rows = [
        [
            a.number,
            a.state,
            a.metrics.get(noun, a.units),
            *map(a.metrics.get, names),
            settings(a.parameters, view.searched),
            a.seed,
        ]
        for a in view.attempts
    ]
    note = (
        "Each attempt fixes its size and when it stops beforehand, and uses inputs that the search never saw. "
        "Every attempt stays on record, and a later one gets a smaller share of the 5% risk."
    )
    columns = ["attempt", "state", noun, *names, "settings", "seed"]
    in_summary = view.winner.verdict if view.winner else ()
    sentences = [sentence for sentence in view.attempts[-1].verdict if sentence not in in_summary]
    return [Sentences(sentences), TableBlock("Attempts", columns, rows, note)]


def trial_table(view: StudyView) -> list[Block]:
    """Returns a table of every trial, with the winner's row marked."""
    if not view.trials:
        return []
    seen = dict.fromkeys(name for trial in view.trials for name in trial.metrics)
    objectives = [
        name for o in map(view.raced, view.objectives) for name in (view.comparable_name(o), o) if name in seen
    ]
    objectives = list(dict.fromkeys(objectives))
    others = [name for name in seen if name not in objectives]
    rows = [
        [
            trial.number,
            "misses a requirement" if trial.state == "complete" and trial.violation > 0 else trial.state,
            *map(trial.metrics.get, objectives),
            *map(trial.parameters.get, view.searched),
            *map(trial.metrics.get, others),
            trial.proposer,
            headline(trial) or None,
        ]
        for trial in view.trials
    ]
    states = Counter(trial.state for trial in view.trials)
    note = ", ".join(f"{count:,} {state}" for state, count in states.most_common()) + "."
    note += view.amplification_note
    if states["pruned"]:
        note += " A pruned trial had clearly lost and was stopped early, so its figures rest on fewer samples."
    won = [i for i, trial in enumerate(view.trials) if view.winner and trial.parameters == view.winner.parameters]
    if won:
        note += f" The winner is trial {view.trials[won[0]].number}, whose row is shaded."
    columns = ["trial", "state", *objectives, *view.searched, *others, "proposer", "error"]
    return [TableBlock("Every trial", columns, rows, note, marked=won[0] if won else None).without_empty_columns()]


def reproduce(view: StudyView) -> list[Block]:
    """Returns the study file, and the facts of the study and its machine."""
    study = view.study
    environment = {**study.environment, **(view.winner.environment if view.winner else {})}
    versions = environment.pop("versions", None) or {}
    machine = {words(name.removesuffix("_bytes")): _fact(name, value) for name, value in environment.items() if value}
    identity = {
        "objective": ", ".join(f"{direction} {name}" for name, direction in study.objectives.items()),
        "requires": " and ".join(study.require) or "nothing",
        "kernel version": study.kernel_version,
        "problem hash": study.problem_hash,
        "study id": study.id,
        "started": moment(study.created),
    }
    file_name = re.sub(r"[^\w.-]+", "_", study.name).lstrip(".-")[:100] + ".toml"
    rename = "" if file_name == f"{study.name}.toml" else f" --name={shlex.quote(study.name)}"
    note = (
        f"Save it beside any files that it names, and run: autotune run {file_name}{rename}. "
        "The same files give the same problem hash."
    )
    return [
        CodeBlock("Study file", tomli_w.dumps(study.definition), file_name, note),
        Facts("Study", identity),
        Facts("Searched", {name: _range(study.space[name]) for name in view.searched}),
        Facts("Machine", machine),
        Facts("Versions", {name: literal(version) for name, version in versions.items()}),
    ]


def _fact(name: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(literal, value))
    return literal(value) if finite(value) is None else amount(name, value)


def _range(table: Mapping[str, Any]) -> str:
    if table["kind"] == "choice":
        return shortened(", ".join(map(literal, table["values"])), 300)
    text = f"{table['low']} to {table['high']}"
    if table["kind"] == "power_of_two":
        return f"{text}, powers of two"
    stepped = table.get("step") and (table["kind"] == "real" or table["step"] != 1)
    return text + (f", step {table['step']}" if stepped else "") + (", log scale" if table.get("log") else "")
