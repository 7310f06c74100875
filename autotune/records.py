"""What a database holds, as plain data. Every field is made of JSON values; times are ISO 8601 in UTC."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal, Self

from search_spaces.parameters import Config

Direction = Literal["minimize", "maximize"]
State = Literal["running", "complete", "pruned", "failed"]
Cause = Literal[
    "out_of_memory", "infeasible", "wrong_answer", "error", "crash", "timeout", "no_objective", "interrupted"
]
SHARED_SUFFIX = " (shared)"  # after a sweep's name, the name of its search for one setting

# A trial's figures from amplified inputs have this before their names, and the multiple is one of them.
AMPLIFIED = "amplified_"
MULTIPLE = AMPLIFIED + "multiple"


def as_raced(name: str, metrics: Container[str]) -> str:
    """Returns the name under which a trial's `metrics` hold the figure `name` of the inputs that ranked the trial."""
    return AMPLIFIED + name if MULTIPLE in metrics else name


def now() -> str:
    """Returns the present time as records hold it."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class StudyRecord:
    """What was tuned, and where. It is stored once, before the first trial."""

    id: str  # unique across machines
    name: str
    workload: str  # a built-in's name, or a class's name without its module
    device: str  # the model
    device_count: int
    problem_hash: str
    kernel_version: str
    identity: Mapping[str, str]  # part ("device", "problem", …): its value or hash. Equal identities resume.
    definition: Mapping[str, Any]  # the study's tables as typed, with --set applied and secrets hidden
    space: Mapping[str, Mapping[str, Any]]  # parameter: search_spaces.parameters.to_table; pinned ones included
    default: Config | None
    objectives: Mapping[str, Direction]  # several: a Pareto front
    require: Sequence[str]
    metrics: Mapping[str, Mapping[str, Any]]  # name: the fields of a workloads.contract.Metric
    charts: Sequence[Mapping[str, Any]]  # the fields of each workloads.contract.Chart
    snippet: str  # Python that applies the winner; `{best}` stands for the call that fetches it
    environment: Mapping[str, Any]  # device, devices, driver, host_cpu, cores, memory_bytes, versions
    created: str
    effort_keys: Sequence[str] = ()  # keys of [problem] that are no part of the study's question
    answer_parameters: Sequence[str] = ()  # those whose Knob.changes_answer
    content_hash: str | None = None  # the workload's, by which `tuned=` knows the problem; format 1 has none
    default_objectives: Mapping[str, Direction] = field(default_factory=dict)  # of a study that names none
    format: int = 2  # in which it was first stored; for format 1, the four fields above are inferred or empty
    swept: Sequence[str] = ()  # where a sweep started it, the keys of [problem] that the sweep varies

    @property
    def problem(self) -> Mapping[str, Any]:
        """Its [problem] table as it was written, with any secrets hidden."""
        return self.definition.get("problem", {})

    @property
    def is_shared(self) -> bool:
        """Whether it only confirmed, on its problem, the one setting that a sweep chose for all."""
        return "shared setting" in self.identity


@dataclass(frozen=True)
class TrialRecord:
    """One configuration that the search proposed, and how it fared."""

    number: int
    state: State
    parameters: Config  # pinned ones included, inactive ones left out
    proposer: str
    started: str
    finished: str | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)  # pooled over its samples; a pruned trial has them too
    standard_errors: Mapping[str, float] = field(default_factory=dict)  # of the timings that were repeated
    scores: Sequence[float] = ()  # what the search was told: one per objective, lower is better
    violation: float = 0.0  # above 0 where its metrics miss a requirement
    cause: Cause | None = None
    error: str | None = None
    output: str | None = None  # the end of the workers' output, for a failed trial
    environment: Mapping[str, Any] = field(default_factory=dict)
    killed: bool = False  # its crash came from outside, and says nothing about its configuration
    exit_status: int | None = None  # of a program that failed, or a worker that exited by itself
    raised_at: str | None = None  # of an unexpected exception: its class and the line that raised it

    @property
    def was_tried(self) -> bool:
        """Whether it ran to its end or failed, so that it counts against `trials`. An interrupted one is run again."""
        return self.state != "running" and self.cause != "interrupted"

    @property
    def is_own_failure(self) -> bool:
        """Whether it failed in a way that its settings may explain, unlike the end of a run or a kill from outside."""
        return self.state == "failed" and self.cause != "interrupted" and not self.killed

    def abandoned(self) -> Self:
        """Returns a running trial as it ends once its controller is known to be dead."""
        return replace(self, state="failed", cause="interrupted", error="interrupted: its controller was killed")


@dataclass(frozen=True)
class SampleRecord:
    """One measurement: a `Sample` of the workload, with its configuration and its `Inputs`."""

    id: str  # unique across machines
    trial: int | None  # None in finals and certificates
    parameters: Config
    seed: int
    stream: str
    part: int
    metrics: Mapping[str, float]
    units: int
    events: Mapping[str, Sequence[int]]
    details: Mapping[str, Any]
    cut_short: bool
    created: str
    wall_seconds: float = 0.0  # of the whole call, warm-up included
    histograms: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)  # rows of a value and its units


@dataclass(frozen=True)
class Finalist:
    """A configuration that was measured again on new inputs, in the finals."""

    parameters: Config
    metrics: Mapping[str, float]  # from the finals alone
    role: Literal["winner", "tie", "front", "beaten", "failed"]  # front: another point of a Pareto front
    is_default: bool = False
    gain: Sequence[float] | None = None  # over the default, as (estimate, low, high); above 1 is better
    error: str | None = None
    rounds: int | None = None  # over which `metrics` are means, where the finals were held in rounds
    # Of a winner with more devices than the default: its gain over the default's settings on as many devices.
    gain_on_equal_devices: Sequence[float] | None = None


@dataclass(frozen=True)
class CurvePoint:
    """A winner's settings with one parameter changed, measured after the finals for a report's curves."""

    parameters: Config
    metrics: Mapping[str, float] = field(default_factory=dict)  # these three are as a trial's
    standard_errors: Mapping[str, float] = field(default_factory=dict)
    violation: float = 0.0
    cause: Cause | None = None  # why it could not be measured


@dataclass(frozen=True)
class Winner:
    """The confirmed result of one run.

    With a certificate, `metrics` also holds `<rate>_upper`, `confidence`, `default_<count>`, and the paired
    comparison: `only_winner_<count>`, `only_default_<count>` and `paired_p_value`. Under `max_failures`, the two may
    stop at different points: `default_<units>` says how far the default went, and the pairs are of the units of both.
    """

    id: str  # unique across machines
    study_id: str
    name: str
    workload: str
    device: str
    problem_hash: str
    kernel_version: str
    parameters: Config
    metrics: Mapping[str, float]
    verdict: Sequence[str]  # the result in sentences: the gain and its interval, the ties, the bound
    finalists: Sequence[Finalist]  # the winner and the default among them; empty where no finals were needed
    details: Mapping[str, Any]  # of the winner's last sample
    environment: Mapping[str, Any]
    created: str
    objectives: Mapping[str, Direction] | None = None  # those that decided, where they are not its study's
    retired: str | None = None  # when it was taken out of lookups
    curve_points: Sequence[CurvePoint] = ()  # those that no trial had

    @classmethod
    def of(cls, study: StudyRecord, **fields: Any) -> Self:
        """Returns a winner of `study`. `fields` are those that it does not copy from there."""
        return cls(
            study_id=study.id,
            name=study.name,
            workload=study.workload,
            device=study.device,
            problem_hash=study.problem_hash,
            kernel_version=study.kernel_version,
            **fields,
        )

    @property
    def finalist(self) -> Finalist | None:
        """Its own entry among the finalists."""
        return next((each for each in self.finalists if each.role == "winner"), None)

    @property
    def gain(self) -> tuple[float, ...] | None:
        """Its gain over the default as (estimate, low, high), or None. It is 1 if the winner is the default."""
        own = self.finalist
        if own and own.is_default:
            return 1.0, 1.0, 1.0
        return tuple(own.gain) if own and own.gain else None


@dataclass(frozen=True)
class Attempt:
    """One try at a certificate, stored before its first shot and again when it ends."""

    id: str  # unique across machines
    study_id: str
    number: int  # from 1, per name, problem and device model; it also names the stream of inputs
    parameters: Config
    default: Config | None
    count: str  # the metric
    seed: int
    units: int
    part_units: int
    alpha: float  # its share of the 5%
    state: Literal["running", "passed", "failed"]
    created: str
    metrics: Mapping[str, float] = field(default_factory=dict)
    verdict: Sequence[str] = ()
    max_count: int | None = None  # the count at which each side stops, short of `units`

    @property
    def stream(self) -> str:
        """The inputs that it measures on."""
        return f"certificate-{self.number}"


@dataclass(frozen=True)
class StudyResults:
    """A stored study with its trials, winners and attempts at a certificate."""

    study: StudyRecord
    trials: Sequence[TrialRecord]
    winners: Sequence[Winner]  # oldest first
    attempts: Sequence[Attempt]  # oldest first
