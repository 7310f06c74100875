"""What the tuner and a workload say to each other."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from runners.hardware import Hardware
from runners.rank import Rank
from search_spaces.parameters import Config, Parameter, Value


@dataclass(frozen=True)
class Knob:
    """One parameter of a workload. The knob called `devices` also sets how many ranks measure."""

    default: Value | None  # None: the workload has no default configuration
    suggested: Parameter  # what "auto" means on this hardware
    allowed: Parameter | None = None  # what a study may ask for; None: anything that `check` lets through
    searched: bool = False  # in a study with no [parameters] table
    when: str | None = None  # an expression over other parameters; otherwise this one has no effect
    check: Callable[[Value], None] | None = None  # raises BadInput
    help: str = ""
    # False for a speed parameter, which must leave `Sample.answer` as it is. An answer parameter is searched only
    # where a study names it, whatever `searched` says, and `Description.guard` then protects the answer's quality.
    changes_answer: bool = False

    @property
    def is_searched_by_default(self) -> bool:
        return self.searched and not self.changes_answer


@dataclass(frozen=True)
class Metric:
    """One figure of a `Sample`.

    A timing is noisy, and is repeated. An exact figure is measured once. A count is so many out of so many.
    """

    kind: Literal["timing", "count", "exact"]
    better: Literal["lower", "higher"] | None = "lower"  # None: unknown, so that a study has to say which
    pool: Literal["mean", "sum", "max"] = "mean"  # over samples; a mean is weighted by `units`; counts always add up
    unusable: str | None = None  # why this problem cannot be tuned on this metric, and the cure
    help: str = ""
    # The rest describe a count.
    out_of: str | None = None  # the metric that holds `Sample.units`
    tie_breaker: str | None = None  # a positive mean per unit, lower where the count is likely to be lower
    tie_breaker_within: Sequence[str] = ()  # it compares only candidates that agree on these parameters
    floor: str | None = None  # the count of those events that no candidate can avoid
    rate: str | None = None  # the tuner derives <rate>, <rate>_upper and, given `rounds`, <rate>_per_round
    rounds: int | None = None


@dataclass(frozen=True)
class Guard:
    """The quality that a study must keep when it searches answer parameters and itself asks nothing of quality.

    A configuration passes if its `metric` is no worse than the default's on the same inputs, give or take `margin`,
    or if it is at least as good as `enough`.
    """

    metric: str
    meaning: str  # completes "A winner must have …", as in "no more failures than the default"
    margin: float = 0.0
    enough: float | None = None
    alternatives: Sequence[str] = ()  # other metrics of quality: a study that names one has made its own demand


@dataclass(frozen=True)
class Mark:
    """A labelled reference point on a chart."""

    label: str
    x: float
    y: float


@dataclass(frozen=True)
class Chart:
    """A chart as data, stored with the study. A report leaves out those that the study gives nothing to draw.

    curve: the metrics `y` of the trials against their parameter `x`.
    speedup: the same, relative to the smallest `x`, beside the ideal.
    plane: the trials at parameters (`x`, `y[0]`), coloured by the metric `color`.
    bars, lines, table: the columns `y` against the column `x`, from the rows in the winner's `details[source]`.
    """

    kind: Literal["curve", "speedup", "plane", "bars", "lines", "table"]
    title: str
    x: str
    y: Sequence[str]
    color: str | None = None
    source: str | None = None
    unit: str = ""
    log_x: bool = False
    marks: Sequence[Mark] = ()


@dataclass(frozen=True)
class Description:
    """What can be tuned on some hardware, and what comes back. It must not depend on the moment it is asked."""

    knobs: Mapping[str, Knob]
    metrics: Mapping[str, Metric]
    objective: str  # the metric tuned where the study names none
    constraints: Mapping[str, str] = field(default_factory=dict)  # expression over parameters: the cure if unmet
    points: Sequence[Config] | None = None  # the only valid configurations, where they are a list
    charts: Sequence[Chart] = ()
    snippet: str = ""  # Python that applies a winner; `{best}` stands for the call that fetches it
    units: int = 1024  # the stated size of a measurement on a count metric
    ranks: int | None = None  # how many measure; None: as many as the knob `devices` says, or one
    required: Sequence[str] = ()  # parameters without a knob that the study must bring
    takes_extra: Callable[[Config], bool] | None = None  # given the pinned values: may a study add parameters?
    extra_metrics: bool = False  # samples may hold metrics not listed here, which count as timings
    estimate_seconds: Callable[[Config], float] | None = None  # of one measurement; trims "auto" to the time budget
    guard: Guard | None = None
    # The timing that decides in place of `objective`, where every configuration gives the same `objective` to rounding.
    fallback_objective: str | None = None
    device: str | None = None  # the model that the figures belong to, where it is not the hardware at hand


@dataclass(frozen=True)
class Inputs:
    """A part of a seeded stream. Equal inputs are the same data; different ones are independent."""

    seed: int
    stream: str
    part: int = 0

    @property
    def entropy(self) -> int:
        """A seed below 2³¹ for this part alone."""
        digest = hashlib.sha256(f"{self.seed}/{self.stream}/{self.part}".encode()).digest()
        return int.from_bytes(digest[:4], "big") >> 1


@dataclass(frozen=True)
class Effort:
    """How much to measure. With no field set: one timing, as large as a steady figure needs."""

    stated: bool = False  # exactly the problem as stated: no more shots, no sample of slices
    units: int | None = None  # for a count: exactly the first so many units of the inputs
    reuse: bool = False  # remembered work may be used; a sample that used any reports no timing
    # Totals at which the candidate has lost, so that the workload may stop and set `cut_short`:
    # a count's value, or a tie-breaker's sum over the units.
    give_up: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    """What a measurement computed, so that the tuner can check that speed parameters leave it as it is.

    Give a `digest` of a result that is exact, or the `values` of one that is subject to rounding. It may depend on
    the inputs, on `Effort.units` and on answer parameters, and on nothing else.
    """

    digest: str = ""
    values: Sequence[float] = ()
    tolerance: float = 1e-9  # on the distance between two answers' values, relative to the larger norm
    absolute_tolerance: float = 0.0  # on the same distance, for values that may be zero


@dataclass(frozen=True)
class Sample:
    """One measurement by the whole team. The tuner keeps rank 0's."""

    metrics: Mapping[str, float]
    units: int = 1
    events: Mapping[str, Sequence[int]] = field(default_factory=dict)  # per count: which units, for paired tests
    details: Mapping[str, Any] = field(default_factory=dict)  # JSON values; a chart's source is a list of rows
    warnings: Sequence[str] = ()
    cut_short: bool = False
    answer: Answer | None = None  # None where this measurement has no whole answer to compare


class Workload(ABC):
    """A tunable computation. The controller makes one to describe it, and each worker makes one to measure it."""

    kernel_version: ClassVar[str] = "1"  # raise it when old measurements stop holding
    example: ClassVar[Mapping[str, Any] | None] = None  # a small [problem] that needs no file
    effort_keys: ClassVar[Sequence[str]] = ()  # keys of [problem] that set only how much is measured
    code_files: Sequence[Path] = ()  # code that it runs without importing it, where an edit starts a sibling study

    def __init__(self, problem: Mapping[str, Any], folder: Path) -> None:
        """Validates `problem`, whose paths are relative to `folder`. Light imports only."""
        self.problem = problem
        self.folder = folder
        self.fingerprint = fingerprint(problem)  # of the content: replace it where the problem names files
        self.content_hash: str | None = None  # of what a library call is given, by which `tuned=` knows the problem

    @abstractmethod
    def describe(self, hardware: Hardware) -> Description: ...

    def prepare(self, rank: Rank) -> bytes:
        """Runs once per study on all ranks of a team. Rank 0's result is kept with the study."""
        return b""

    def load(self, rank: Rank, prepared: bytes) -> None:  # noqa: B027
        """Runs once in each worker, on all ranks of the team, before it measures."""

    @abstractmethod
    def measure(self, rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample:
        """Measures once, with compilation and warm-up left out of the timings.

        Raises Infeasible, WrongAnswer or MemoryError, best on all ranks: otherwise the team is started again.
        """


def fingerprint(*parts: Any) -> str:
    """A hash of JSON values and bytes."""
    text = json.dumps(
        parts, sort_keys=True, default=lambda v: hashlib.sha256(v).hexdigest() if isinstance(v, bytes) else str(v)
    )
    return hashlib.sha256(text.encode()).hexdigest()
