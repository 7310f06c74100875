"""The data behind a report's comparison of problems: a row for each problem's winner, and one for its default."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from autotune.records import SampleRecord
from autotune.report.readings import SETTINGS, Reading, Setting, confirmed_metrics, estimate, reading
from autotune.report.view import StudyView
from autotune.winners.question import flattened
from search_spaces.parameters import Config
from workloads.contract import fingerprint


def newest_confirmed(views: Sequence[StudyView], *, of_one_file: bool) -> list[StudyView]:
    """Returns the view with the newest winner of each question on each hardware, in the order in which they began.

    A file asks one question of each problem, although what its `tuned` pins may have changed from run to run.
    """
    places: dict[object, list[StudyView]] = {}
    for view in sorted(views, key=lambda view: view.study.created):
        if view.winner and not view.is_joint:
            problem = tuple(term for term in view.question.terms if term[0].startswith("problem."))
            places.setdefault((view.study.name, problem if of_one_file else view.question, view.hardware), []).append(
                view
            )
    return [max(alike, key=lambda view: view.winner.created if view.winner else "") for alike in places.values()]


def point_rows(views: Sequence[StudyView]) -> list[dict[str, Any]]:
    """Returns rows for `exports.flat`, from views that have a winner."""
    rows = []
    for view in views:
        for setting, parameters in _settings(view):
            metrics: dict[str, Any] = {}
            for name in confirmed_metrics(view):
                if found := reading(view, name, setting):
                    metrics |= (
                        _count_columns(view, name, setting, found) if view.is_count(name) else {name: found.value}
                    )
            if setting == "tuned" and view.gain:
                metrics |= dict(zip(("gain", "gain_low", "gain_high"), view.gain, strict=True))
            if metrics:
                head = {"study": view.study.name, **_context(view), "problem": _problem_columns(view)}
                rows.append(head | {"setting": setting, "metrics": metrics, "parameters": parameters})
    return rows


def sinter_rows(view: StudyView, samples: Sequence[SampleRecord]) -> Iterator[dict[str, Any]]:
    """Yields the rows of sinter's CSV format for a view that has a certificate, given that certificate's samples."""
    assert view.certificate
    count = view.certificate.count
    for setting, parameters in _settings(view):
        if (found := reading(view, count, setting)) and found.units:
            metadata = {**_problem_columns(view), "setting": setting, **_context(view)}
            if rounds := view.metric(count).get("rounds"):
                metadata["rounds"] = rounds
            yield {
                "shots": int(found.units),
                "errors": int(found.events or 0),
                "discards": 0,
                "seconds": round(sum(each.wall_seconds for each in samples if each.parameters == parameters), 3),
                "decoder": f"{view.study.name}:{setting}",
                # sinter adds up the rows that share this.
                "strong_id": fingerprint(view.study.name, view.study.problem_hash, parameters, metadata),
                "json_metadata": json.dumps(metadata, sort_keys=True, separators=(",", ":")),
                "custom_counts": "",
            }


def _context(view: StudyView) -> dict[str, Any]:
    """What tells apart the rows of one name and problem."""
    return {"device": view.study.device, "device_count": view.study.device_count, "goal": view.goal}


def _settings(view: StudyView) -> list[tuple[Setting, Config]]:
    assert view.winner
    both = zip(SETTINGS, (view.winner.parameters, view.study.default), strict=True)
    return [(setting, parameters) for setting, parameters in both if parameters is not None]


def _problem_columns(view: StudyView) -> dict[str, Any]:
    """The keys that set only the effort are left out, since the figures say how much was measured."""
    stated = {key: value for key, value in view.problem.items() if key not in view.study.effort_keys}
    return {key.removeprefix("."): value for key, value in flattened("", stated)}


def _count_columns(view: StudyView, count: str, setting: Setting, found: Reading) -> dict[str, Any]:
    columns = {count: found.events, view.metric(count)["out_of"]: found.units}
    rates = {view.comparable_name(count): found}
    if estimated := estimate(view, count, setting):
        rates[f"estimated_{view.comparable_name(count)}"] = estimated
    if rounds := view.metric(count).get("rounds"):
        rates |= {f"{name}_per_round": each.per_round(rounds) for name, each in rates.items()}
    for name, each in rates.items():
        columns |= {name: each.value, f"{name}_low": each.low, f"{name}_high": each.high}
    return columns
