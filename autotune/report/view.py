"""A study's records, read the way that every part of the page needs them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from autotune.records import (
    AMPLIFIED,
    MULTIPLE,
    Attempt,
    CurvePoint,
    Finalist,
    StudyResults,
    TrialRecord,
    as_raced,
)
from autotune.report.against_default import default_figures
from autotune.winners.question import Asked, asked_by
from autotune.wording import (
    differing,
    finite,
    goal_text,
    hardware_text,
    literal,
    metric_text,
    plain_name,
    settings,
    shortened,
    words,
)
from search_spaces.parameters import Config, from_table

MAX_DESCRIBED_TRIALS = 5000  # of a page. Beyond, the settings at each dot would be a third of its size.


class StudyView:
    """One study on a page.

    Args:
        results: Its records.
        siblings: The page's studies of its name, itself among them, by their ids.
        anchor: The id of its place on the page.
        crowded: Whether the page has too many trials to spell out the settings of each.

    Attributes:
        measured: The trials that have figures, pruned ones included.
        eligible: The complete trials that met the requirements.
        searched: The names of the parameters that have more than one value.
    """

    def __init__(self, results: StudyResults, siblings: Mapping[str, Asked], anchor: str, crowded: bool) -> None:
        self._crowded = crowded
        self.study = results.study
        self.trials = results.trials
        self.attempts = results.attempts
        self.certificate_state = self.attempts[-1].state if self.attempts else None
        self.winner = results.winners[-1] if results.winners else None
        own = siblings[self.study.id]
        self.question = own.question
        demands = _demands(own, siblings.values())
        # Both are its name, with what sets it apart from its siblings. `approach` leaves the problem out.
        self.approach = _with_remarks(self.study.name, [demands])
        self.label = _with_remarks(self.study.name, [*_problem_apart(own, siblings.values()), demands])
        self.anchor = anchor
        self.is_joint = "sweep" in self.study.definition  # it searched for one setting on all of a sweep's problems
        self.problem = self.study.problem
        self.objectives = self.study.objectives
        if self.winner and self.winner.objectives:  # another objective took over during the run
            self.objectives = self.winner.objectives
        self.objective = next(iter(self.objectives))
        self.measured = [trial for trial in self.trials if trial.state in ("complete", "pruned")]
        self.eligible = [trial for trial in self.measured if trial.state == "complete" and not trial.violation > 0]
        self.searched = [name for name, table in self.study.space.items() if from_table(table).size > 1]

    @property
    def hardware(self) -> str:
        """The device model and count, as in "4 × NVIDIA H100". Figures of different hardware are kept apart."""
        return hardware_text(self.study)

    @property
    def hardware_used(self) -> str:
        """The hardware, with the number of devices that the best settings use where that is not all of them."""
        used = (self.best_parameters or {}).get("devices")
        if type(used) is int and used < self.study.device_count:
            return f"{self.hardware}, {used} used"
        return self.hardware

    @property
    def goal(self) -> str:
        """Its objectives and requirements, as in "maximize shots per second, subject to failures == 0"."""
        figures = next((each.metrics for each in (self.winner, *self.measured) if each), {})
        return goal_text({plain_name(name, figures): way for name, way in self.objectives.items()}, self.study.require)

    @cached_property
    def updated(self) -> str:
        """The time of its newest record."""
        times = [self.study.created, *(trial.finished or trial.started for trial in self.trials)]
        return max(times + [record.created for record in (self.winner, *self.attempts) if record])

    @cached_property
    def leader(self) -> TrialRecord | None:
        """The trial that the search ranks first."""
        return min((t for t in self.eligible if t.scores), key=lambda trial: tuple(trial.scores), default=None)

    @cached_property
    def best_parameters(self) -> Config | None:
        """The winner's settings, or else the leader's, or else those of the trial nearest to the requirements."""
        nearest = min(self.measured, key=lambda trial: trial.violation, default=None)
        best = self.winner or self.leader or nearest
        return best.parameters if best else None

    @property
    def finalists(self) -> list[Finalist]:
        """The newest winner's finalists, if there is a winner."""
        return list(self.winner.finalists) if self.winner else []

    @property
    def certificate(self) -> Attempt | None:
        """The attempt that certified the winner, if one did."""
        if self.winner is None:
            return None
        earlier = [each for each in self.attempts if each.state == "passed" and each.created < self.winner.created]
        return next(
            (each for each in reversed(earlier) if each.metrics.get(each.count) == self.winner.metrics.get(each.count)),
            None,
        )

    @property
    def gain(self) -> tuple[float, ...] | None:
        """The winner's gain over the default as (estimate, low, high), or None if it has none or is the default."""
        return self.winner.gain if self.winner and self.winner.parameters != self.study.default else None

    @cached_property
    def default_metrics(self) -> Mapping[str, float]:
        """The default's figures from the measurements that confirmed the winner."""
        return default_figures(self.study, self.winner, self.trials) if self.winner else {}

    def metric(self, name: str) -> Mapping[str, Any]:
        """Returns the fields of a metric's declaration, or none for one that was not declared."""
        if name in self.study.metrics or not name.startswith(AMPLIFIED):
            return self.study.metrics.get(name, {})
        fields = self.metric(name.removeprefix(AMPLIFIED))
        return {**fields, **{key: AMPLIFIED + fields[key] for key in ("out_of", "rate") if fields.get(key)}}

    def raced(self, name: str) -> str:
        """Returns the name under which the trials hold a metric of the inputs that they were ranked on."""
        return as_raced(name, self._metric_names)

    @cached_property
    def _metric_names(self) -> set[str]:
        return {name for trial in self.measured for name in trial.metrics}

    @property
    def amplification_note(self) -> str:
        """A sentence for a chart of the trials' figures, where those are not from true inputs."""
        multiple = next((trial.metrics[MULTIPLE] for trial in self.measured if MULTIPLE in trial.metrics), None)
        what = self.metric(self.objective).get("amplified_by") or "noise"
        return f" Amplified figures were measured at {multiple:g} times the {what}." if multiple else ""

    def is_count(self, name: str) -> bool:
        """Returns whether the metric is a count whose number of units is a metric too."""
        return self.metric(name).get("kind") == "count" and bool(self.metric(name).get("out_of"))

    def sign(self, name: str) -> int:
        """Returns the factor, 1 or -1, that makes lower values of the metric the better ones."""
        if name in self.objectives:
            return -1 if self.objectives[name] == "maximize" else 1
        return -1 if self.metric(name).get("better") == "higher" else 1

    def comparable(self, metrics: Mapping[str, float], name: str) -> float | None:
        """Returns a metric's value, or None. Trials get unequal numbers of units, so a count becomes a rate."""
        value = finite(metrics.get(name))
        if value is None or not self.is_count(name):
            return value
        units = finite(metrics.get(self.metric(name)["out_of"]))
        return value / units if units else None

    def comparable_by_trial(self, name: str) -> dict[int, float]:
        """Returns `comparable` of each measured trial that has the metric, by the trial's number."""
        values = {trial.number: self.comparable(trial.metrics, name) for trial in self.measured}
        return {number: value for number, value in values.items() if value is not None}

    def comparable_name(self, name: str) -> str:
        """Returns the name of what `comparable` gives."""
        if not self.is_count(name):
            return name
        return self.metric(name).get("rate") or f"{name} / {self.metric(name)['out_of']}"

    def describe(self, trial: TrialRecord | CurvePoint, metrics: Iterable[str]) -> str:
        """Returns the hover text of a trial, or of a point that was measured for a curve."""
        lines = ["measured after the search"]
        if isinstance(trial, TrialRecord):
            lines = [f"trial {trial.number}, {words(trial.cause or trial.state)}"]
        for name in dict.fromkeys(metrics):
            if name in trial.metrics:
                lines.append(f"{name}: {metric_text(name, trial.metrics, self.metric(name))}")
        return "\n".join(lines if self._crowded else [*lines, settings(trial.parameters, self.searched, "\n")])


def views_of(results: Sequence[StudyResults]) -> list[StudyView]:
    """Returns a view of each study, by name and with the newest of each name first."""
    by_name: dict[str, dict[str, Asked]] = defaultdict(dict)
    for study_id, asked in asked_by([result.study for result in results]).items():
        by_name[asked.study.name][study_id] = asked
    crowded = sum(len(result.trials) for result in results) > MAX_DESCRIBED_TRIALS
    views = [StudyView(each, by_name[each.study.name], f"study-{n}", crowded) for n, each in enumerate(results)]
    views.sort(key=lambda view: view.updated, reverse=True)
    return sorted(views, key=lambda view: view.study.name)


def _with_remarks(name: str, remarks: Sequence[str]) -> str:
    return f"{name} ({', '.join(filter(None, remarks))})" if any(remarks) else name


def _problem_apart(own: Asked, siblings: Collection[Asked]) -> list[str]:
    """What sets a study's problem apart from its siblings'."""
    study, others = own.study, [sibling.study for sibling in siblings]
    if len({other.problem_hash for other in others}) == 1:
        return []
    keys = differing([other.problem for other in others])
    if study.problem.get("device") == study.device:  # a replay's. The hardware stands beside every label.
        keys = [key for key in keys if key != "device"]
    apart = [shortened(settings(study.problem, keys), 80)]
    if any(other.problem == study.problem and other.problem_hash != study.problem_hash for other in others):
        apart.append(f"problem {study.problem_hash[:8]}")  # a file that it names has changed
    return apart


def _demands(own: Asked, siblings: Collection[Asked]) -> str:
    """The pins, objective and requirements in which a study differs from any of its siblings."""
    keys = differing([sibling.question.stated for sibling in siblings])
    remarks = [own.study.workload] if "workload" in keys else []
    pins = {name: value for name, value in own.question.table("parameters").items() if f"parameters.{name}" in keys}
    remarks += [f"{name} = {literal(value)}" for name, value in pins.items()]
    if "objective" in keys or "objective.direction" in keys:
        remarks.append(goal_text(own.study.objectives))
    if "require" in keys:
        remarks.append(" and ".join(sorted(own.study.require)) or "no requirement")
    return ", ".join(remarks)
