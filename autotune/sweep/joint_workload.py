"""Several problems as one workload, so that a search for one shared setting is a study like any other.

A figure is the geometric mean over the problems, so the ratio of two configurations' figures is the geometric mean of
the gains. A count has zeros, which leave no ratio. It is the number of units on which any of the problems had an event.
"""

import io
import statistics
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from autotune.measuring.worker import plain_sample
from autotune.study.recipe import Recipe
from runners.hardware import Hardware
from runners.rank import Rank
from search_spaces.parameters import Choice, Config
from search_spaces.space import config_key
from workloads.contract import Answer, Description, Effort, Guard, Inputs, Knob, Metric, Sample, Workload, fingerprint
from workloads.errors import BadInput, Infeasible, ProgramFailed, WrongAnswer
from workloads.registry import scrub

_MOST_LISTED_VALUES = 10_000


@dataclass(frozen=True)
class JointRecipe(Recipe):
    """The recipe of a `JointWorkload`. Its own `problem` holds the keys that all the members share."""

    members: Mapping[str, Recipe]  # by what messages call each
    metrics: Mapping[str, Metric]  # as `joint_metrics` declares them
    objectives: Sequence[str]
    itemised: Sequence[str]  # the metrics that are also reported for each problem, under `item_name`
    guard: Guard | None

    def make(self) -> "JointWorkload":
        return JointWorkload(self, [member.make() for member in self.members.values()])


def item_name(metric: str, place: int) -> str:
    """Returns the name of one problem's own figure. `place` counts from 0, and the name from 1."""
    return f"{metric}_of_{place + 1}"


def joint_metrics(descriptions: Sequence[Description]) -> dict[str, Metric]:
    """Returns the metrics that all the problems have."""
    joint = {}
    for name in descriptions[0].metrics:
        if all(name in description.metrics for description in descriptions):
            each = [description.metrics[name] for description in descriptions]
            amplified_by = each[0].amplified_by if all(metric.amplified_by for metric in each) else None
            rounds = min(metric.rounds or 0 for metric in each) or None  # the fewest give the highest rate per round
            joint[name] = replace(each[0], quantile=None, amplified_by=amplified_by, rounds=rounds)
    return joint


class JointWorkload(Workload):
    """Measures a configuration on each member in turn. All of them are loaded at once."""

    def __init__(self, recipe: JointRecipe, members: Sequence[Workload]) -> None:
        super().__init__(recipe.problem, recipe.folder)
        self._recipe, self._members = recipe, members
        self.fingerprint = fingerprint([member.fingerprint for member in members])
        self.code_files = [file for member in members for file in member.code_files]
        vars(self).update(kernel_version=members[0].kernel_version, effort_keys=members[0].effort_keys)

    def describe(self, hardware: Hardware) -> Description:
        each, recipe = [member.describe(hardware) for member in self._members], self._recipe
        first, labels = each[0], list(recipe.members)
        for label, description in zip(labels, each, strict=True):
            if (description.knobs.keys(), description.ranks) != (first.knobs.keys(), first.ranks):
                raise BadInput(f"{label} has other parameters than {labels[0]}, so they cannot share a setting")
        items = {
            item_name(name, place): replace(
                recipe.metrics[name],
                help=f"{name} at {label}",
                quantile=_item_quantile(each[place].metrics[name], place),
            )
            for place, label in enumerate(labels)
            for name in recipe.itemised
            if name in recipe.metrics
        }
        estimates = [description.estimate_seconds for description in each if description.estimate_seconds]
        return replace(
            first,
            knobs={name: _common_knob([description.knobs[name] for description in each]) for name in first.knobs},
            metrics={**recipe.metrics, **items},
            constraints={text: cure for description in each for text, cure in description.constraints.items()},
            points=_common_points(each),
            equivalents=first.equivalents if all(other.equivalents == first.equivalents for other in each) else None,
            charts=[chart for chart in first.charts if chart.source is None],
            snippet="",
            units=max(description.units for description in each),
            estimate_seconds=(lambda config: sum(estimate(config) for estimate in estimates)) if estimates else None,
            guard=recipe.guard,
            device=", ".join(dict.fromkeys(description.device for description in each if description.device)) or None,
        )

    def prepare(self, rank: Rank) -> bytes:
        """Returns the length of each member's bytes, and then the bytes."""
        parts = [member.prepare(rank) or b"" for member in self._members]
        return b"".join([struct.pack(f"<{len(parts)}Q", *map(len, parts)), *parts])

    def load(self, rank: Rank, prepared: bytes) -> None:
        stream, lengths = io.BytesIO(prepared), struct.Struct(f"<{len(self._members)}Q")
        for member, length in zip(self._members, lengths.unpack(stream.read(lengths.size)), strict=True):
            member.load(rank, stream.read(length))

    def measure(self, rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample:
        samples, effort = [], replace(effort, give_up={})  # a limit on the whole is none on a part
        for (label, recipe), member in zip(self._recipe.members.items(), self._members, strict=True):
            try:
                samples.append(member.measure(rank.split(rank.size), config, inputs, effort))  # claims from 0 again
            except (Infeasible, WrongAnswer, ProgramFailed) as error:
                reason, *rest = [_scrubbed(part, recipe) for part in error.args] or [""]
                error.args = (f"at {label}: {reason}", *rest)
                raise
        return self._joined([plain_sample(sample) for sample in samples]) if rank.index == 0 else samples[0]

    def _joined(self, samples: Sequence[Sample]) -> Sample:
        declared, units = self._recipe.metrics, min(sample.units for sample in samples)
        totals = {metric.out_of for metric in declared.values()}
        metrics: dict[str, float] = {}
        events = {}
        for name in samples[0].metrics:
            if any(name not in sample.metrics for sample in samples):
                continue
            values, metric = [sample.metrics[name] for sample in samples], declared.get(name, Metric("timing"))
            if name in totals:
                metrics[name] = units
            elif metric.kind != "count":
                metrics[name] = self._figure(name, metric, values)
            elif all(len(sample.events.get(name, ())) == sample.metrics[name] for sample in samples):
                events[name] = sorted({unit for each in samples for unit in each.events.get(name, ()) if unit < units})
                metrics[name] = len(events[name])
            else:
                metrics[name] = min(sum(values), units)
            if name in self._recipe.itemised:
                metrics |= {item_name(name, place): value for place, value in enumerate(values)}
        warnings = [warning for sample in samples for warning in sample.warnings]
        histograms = {
            item_name(key, place): histogram
            for place, sample in enumerate(samples)
            for key, histogram in sample.histograms.items()
        }
        return Sample(metrics, units, events, warnings=warnings, answer=_joined_answer(samples), histograms=histograms)

    def _figure(self, name: str, metric: Metric, values: Sequence[float]) -> float:
        guard, is_objective = self._recipe.guard, name in self._recipe.objectives
        if not is_objective and guard and name == guard.metric:
            return min(values) if metric.better == "higher" else max(values)
        if not is_objective and metric.pool == "max":
            return max(values)
        not_positive = {label: value for label, value in zip(self._recipe.members, values, strict=True) if value <= 0}
        if not not_positive:
            return statistics.geometric_mean(values)
        if is_objective:
            label, value = next(iter(not_positive.items()))
            raise BadInput(
                f"[search] shared compares ratios, and {name} is {value:g} at {label}; "
                "name an objective that is always positive, such as a time"
            )
        return sum(values) / len(values)


def _item_quantile(metric: Metric, place: int) -> tuple[str, float] | None:
    """One problem's quantile pools by that problem's own histogram."""
    if metric.quantile is None:
        return None
    key, share = metric.quantile
    return item_name(key, place), share


def _scrubbed(part: Any, recipe: Recipe) -> Any:
    return scrub(part, recipe.name, recipe.problem) if isinstance(part, str) else part


def _common_knob(knobs: Sequence[Knob]) -> Knob:
    """Keeps the suggested values that suit every problem, and prefers a default that is among them."""
    suggested = knobs[0].suggested
    if suggested.size <= _MOST_LISTED_VALUES:
        values = [value for value in suggested.values if all(value in knob.suggested for knob in knobs)]
        if values and len(values) < suggested.size:
            suggested = Choice(values, not isinstance(suggested, Choice) or suggested.ordered)
    default = next((knob.default for knob in knobs if knob.default in suggested), knobs[0].default)
    when = knobs[0].when
    conditions = dict.fromkeys(knob.when for knob in knobs)
    if len(conditions) > 1:  # it matters where it does for any problem
        when = None if None in conditions else " or ".join(f"({condition})" for condition in conditions)
    return replace(knobs[0], suggested=suggested, default=default, when=when)


def _common_points(descriptions: Sequence[Description]) -> list[Config] | None:
    lists = [description.points for description in descriptions if description.points is not None]
    if not lists:
        return None
    common = set.intersection(*({config_key(point) for point in points} for points in lists))
    return [point for point in lists[0] if config_key(point) in common]


def _joined_answer(samples: Sequence[Sample]) -> Answer | None:
    answers = [sample.answer for sample in samples if sample.answer]
    if len(answers) < len(samples):
        return None
    return Answer(
        fingerprint([answer.digest for answer in answers]),
        [value for answer in answers for value in answer.values],
        max(answer.tolerance for answer in answers),
        sum(answer.absolute_tolerance for answer in answers),
    )
