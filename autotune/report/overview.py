"""Several studies side by side. Figures of different device models are never pooled."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from autotune.report.blocks import Block, Row, Section, TableBlock
from autotune.report.charts.declared import across_devices
from autotune.report.charts.sweep import sweeps
from autotune.report.summary import objective_tile, status
from autotune.report.view import StudyView
from autotune.winners.question import Question
from autotune.wording import number, settings


def overview(views: Sequence[StudyView]) -> list[Section]:
    """Returns the sections that compare studies, or none for one study. `views` has each name's newest first."""
    if len(views) < 2:
        return []
    problems: dict[tuple[Question, str], dict[str, StudyView]] = defaultdict(dict)
    # The newest winner speaks for its device model, before any study that was not confirmed.
    confirmed = sorted(views, key=lambda view: view.winner.created if view.winner else "", reverse=True)
    for view in sorted(confirmed, key=lambda view: (view.study.name, view.winner is None, not view.measured)):
        problems[view.question, view.study.problem_hash].setdefault(view.study.device, view)
    models: list[Block] = []
    if len({view.study.device for view in views}) > 1:
        models.append(_device_table([view for group in problems.values() for view in group.values()]))
    for group in problems.values():
        if len(group) > 1:
            members = [group[device] for device in sorted(group)]
            prefix = f"{members[0].label}: " if len(problems) > 1 else ""
            models += [replace(figure, title=prefix + figure.title) for figure in across_devices(members)]
    return [Section("Overview", [_study_table(views), *sweeps(views)]), Section("Device models", models)]


def _result(view: StudyView) -> str:
    tiles = [objective_tile(view, view.winner.metrics, name) for name in view.objectives] if view.winner else []
    return "; ".join(f"{tile.value} {tile.label}" for tile in tiles if tile) or status(view).lower()


def _gain(view: StudyView) -> str | None:
    if view.gain:
        estimate, low, high = view.gain
        return f"{estimate:.2f}×" + (f" ({low:.2f} to {high:.2f})" if low < high else "")
    if view.winner and (count := view.winner.metrics.get(f"default_{view.objective}")) is not None:
        return f"the default had {number(count)}"
    return "the default won" if view.winner and view.winner.parameters == view.study.default else None


def _winner(view: StudyView) -> str | None:
    return settings(view.winner.parameters, view.searched) if view.winner else None


def _study_table(views: Sequence[StudyView]) -> TableBlock:
    columns = ["study", "hardware", "result", "gain (95% interval)", "winner", "trials", "updated"]
    rows = [[v.label, v.hardware, _result(v), _gain(v), _winner(v), len(v.trials), v.updated[:10]] for v in views]
    return TableBlock("Studies", columns, rows, links=[view.anchor for view in views])


def _device_table(views: Sequence[StudyView]) -> TableBlock:
    """Questions down, device models across."""
    devices = sorted({view.study.device for view in views})
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for view in views:
        cells[view.label][view.study.device] = " with ".join(filter(None, [_result(view), _winner(view)]))
    rows: list[Row] = [[name, *map(row.get, devices)] for name, row in cells.items()]
    return TableBlock(
        "Best settings per device model", ["study", *devices], rows, "The newest confirmed winner of each."
    )
