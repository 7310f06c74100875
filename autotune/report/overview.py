"""Several studies side by side. Figures of different device models are never pooled."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from autotune.report.against_default import chosen_parameters
from autotune.report.blocks import Block, Row, Section, TableBlock
from autotune.report.charts.declared import across_devices
from autotune.report.charts.sweep import sweeps
from autotune.report.summary import objective_tile, status
from autotune.report.view import StudyView
from autotune.study.sweep_table import values_at
from autotune.winners.question import Question
from autotune.wording import count_text, finite, gain_text, literal, metric_text, rate_text, settings


def overview(views: Sequence[StudyView]) -> list[Section]:
    """Returns the sections that compare studies, or none for one study. `views` has each name's newest first."""
    if len(views) < 2:
        return []
    problems: dict[tuple[Question, str], dict[str, StudyView]] = defaultdict(dict)
    # The newest winner speaks for its device model, before any study that was not confirmed.
    confirmed = sorted(views, key=lambda view: view.winner.created if view.winner else "", reverse=True)
    for view in sorted(confirmed, key=lambda view: (view.study.name, view.winner is None, not view.measured)):
        problems[view.question, view.study.problem_hash].setdefault(view.hardware, view)
    models: list[Block] = []
    names = dict.fromkeys(view.study.name for view in views)
    compared: list[StudyView] = []
    for name in names:
        newest = [view for group in problems.values() for view in group.values() if view.study.name == name]
        if len({view.hardware for view in newest}) > 1:
            models.append(_device_table(newest, f"{name}: " if len(names) > 1 else ""))
            compared += newest
    for group in problems.values():
        if len(group) > 1:
            members = [group[device] for device in sorted(group)]
            prefix = f"{members[0].label}: " if len(problems) > 1 else ""
            models += [replace(figure, title=prefix + figure.title) for figure in across_devices(members)]
    blocks: list[Block] = [_study_table(views)] if len(compared) < len(views) else []  # or else it would repeat them
    blocks += sweeps(views)
    if of_sweeps := [view for view in views if view.study.swept]:
        others = [view for view in views if not view.study.swept and not view.is_joint]
        blocks = [*sweeps(views), _problem_table(of_sweeps)]
        blocks += [_study_table(others)] if others else []
    return [Section("Overview", blocks), Section("Device models", models)]


def _result(view: StudyView) -> str:
    metrics = view.winner.metrics if view.winner else {}
    return "; ".join(filter(None, (_figure(view, metrics, name) for name in view.objectives))) or status(view).lower()


def _figure(view: StudyView, metrics: Mapping[str, float], name: str) -> str:
    if (tile := objective_tile(view, metrics, name)) is None:
        return ""
    rate = view.comparable(metrics, name) if view.is_count(name) else None
    return f"{tile.value} {tile.label}" + (f" ({rate_text(rate)})" if rate else "")


def _gain(view: StudyView) -> str | None:
    """The winner's gain, or else the default's figure."""
    if view.gain:
        return gain_text(view.gain)
    if view.winner and view.winner.parameters == view.study.default:
        return "the default won"
    name, default, declared = view.objective, view.default_metrics, view.metric(view.objective)
    if view.is_count(name) and name in default and declared["out_of"] in default:
        return f"the default had {count_text(default[name], default[declared['out_of']])}"
    return f"the default had {metric_text(name, default, declared, 7)}" if name in default else None


def _gain_heading(views: Sequence[StudyView]) -> str:
    return "gain (95% interval)" if any(view.gain for view in views) else "against the default"


def _winner(view: StudyView) -> str | None:
    return settings(view.winner.parameters, _chosen(view)) if view.winner else None


def _chosen(view: StudyView) -> list[str]:
    return list(chosen_parameters(view.study, view.winner)) if view.winner else view.searched


def _study_table(views: Sequence[StudyView]) -> TableBlock:
    columns = ["study", "hardware", "result", _gain_heading(views), "winner", "trials", "updated"]
    rows = [[v.label, v.hardware, _result(v), _gain(v), _winner(v), len(v.trials), v.updated[:10]] for v in views]
    return TableBlock("Studies", columns, rows, links=[view.anchor for view in views])


def _problem_table(views: Sequence[StudyView]) -> TableBlock:
    """The problems of sweeps in the order in which they began, with a column for each swept key."""
    views = sorted(views, key=lambda view: (view.study.name, view.study.created))
    keys = dict.fromkeys(key for view in views for key in view.study.swept)
    rows = []
    for view in views:
        place = [
            value if value is None or finite(value) else literal(value)
            for value in values_at(view.problem, keys).values()
        ]
        rows.append([view.approach, *place, view.hardware, _result(view), _gain(view), _winner(view), len(view.trials)])
    columns = ["study", *keys, "hardware", "result", _gain_heading(views), "winner", "trials"]
    return TableBlock("Problems", columns, rows, links=[view.anchor for view in views])


def _objective_columns(view: StudyView) -> list[str]:
    """The objectives, with each count's total and rate."""
    names = [(name, view.metric(name).get("out_of"), view.metric(name).get("rate")) for name in view.objectives]
    return [name for of_objective in names for name in of_objective if name]


def _device_table(views: Sequence[StudyView], prefix: str) -> TableBlock:
    """One name's winners, with a row for each question and hardware, and a column for each parameter."""
    labels = list(dict.fromkeys(view.label for view in views))
    views = sorted(views, key=lambda view: (labels.index(view.label), view.study.device, view.study.device_count))
    metrics = dict.fromkeys(name for view in views for name in _objective_columns(view))
    parameters = dict.fromkeys(name for view in views for name in _chosen(view))
    rows: list[Row] = []
    for view in views:
        figures, chosen = (view.winner.metrics, view.winner.parameters) if view.winner else ({}, {})
        rows.append(
            [
                view.label if len(labels) > 1 else None,
                view.hardware,
                None if view.winner else status(view).lower(),
                *map(figures.get, metrics),
                _gain(view),
                *map(chosen.get, parameters),
                len(view.trials),
            ]
        )
    columns = ["study", "hardware", "state", *metrics, _gain_heading(views), *parameters, "trials"]
    title, links = f"{prefix}Best settings per device model", [view.anchor for view in views]
    return TableBlock(title, columns, rows, "The newest confirmed winner of each.", links).without_empty_columns()
