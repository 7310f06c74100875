"""The Workload base class, and the data that passes between a workload and the tuner."""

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
from workloads.support.json_values import json_value


@dataclass(frozen=True)
class Knob:
    """One parameter of a workload. The knob called `devices` also sets how many ranks measure.

    Args:
        default: The value in use today, or None where the workload has no default configuration.
        suggested: The range that "auto" stands for on this hardware.
        allowed: What a study may ask for. None allows anything that `check` lets through.
        searched: Whether a study with no [parameters] table searches it.
        when: A condition on other parameters, such as "engine == 'gpu'". Where it is false, this one has no effect,
            so it is left out of the configuration and no trial is spent on it. "false" alone says that it has none on
            this problem or hardware; a pinned value then stays, for use elsewhere.
        check: Is given each value that a study asks for, and raises BadInput to refuse it.
        help: What `autotune workloads` says about it.
        changes_answer: False for a speed parameter, which must leave `Sample.answer` as it is. An answer parameter is
            searched only where a study names it, whatever `searched` says, and `Description.guard` then protects the
            answer's quality.
        implies: Other parameters' defaults in a study that names this one and not them.
    """

    default: Value | None
    suggested: Parameter
    allowed: Parameter | None = None
    searched: bool = False
    when: str | None = None
    check: Callable[[Value], None] | None = None
    help: str = ""
    changes_answer: bool = False
    implies: Mapping[str, Value] | None = None

    @property
    def is_searched_by_default(self) -> bool:
        """Whether a study with no [parameters] table searches it, which is never so for an answer parameter."""
        return self.searched and not self.changes_answer


@dataclass(frozen=True)
class Metric:
    """One figure of a `Sample`. The arguments from `out_of` to `rounds` describe a count.

    Args:
        kind: A "timing" is noisy, and is repeated. An "exact" figure is measured once. A "count" is the number of units
            on which something went wrong, such as the shots that failed.
        better: Which way is better. With None, a study that tunes it has to say.
        pool: How samples are combined. A mean is weighted by `Sample.units`, and counts always add up.
        unusable: Why this problem cannot be tuned on this metric, with the cure.
        help: What `autotune workloads` and the report say about it.
        out_of: The metric that holds `Sample.units`, such as "shots".
        tie_breaker: A metric that ranks candidates with equal counts. It is a positive mean per unit, and is lower
            where the count is likely to be lower.
        tie_breaker_within: The parameters on which two candidates must agree for the tie-breaker to compare them.
        floor: The metric that counts those events that no candidate can avoid.
        rate: A name for the count per unit. The tuner derives the metrics <rate> and <rate>_upper.
        rounds: The rounds in one unit, from which the tuner derives <rate>_per_round.
        quantile: For a quantile over the units, the key of `Sample.histograms` and the share, as ("iterations", 0.99).
            It is the least value that this share of the units does not exceed. Samples pool by their histograms.
        amplified_by: For a count that `Inputs.amplification` makes more common, what it multiplies, such as "noise".
            Where the default has too few events to rank by, the search then races on amplified inputs.
        estimable: For a count with a `rate`, whether `Effort.seconds` can ask for an estimate of that rate.
        unit: What is written after its value, where its name does not say. "Ha" is written to the microhartree.
        shown: Whether a run prints it for the winner and the default even where the study does not name it.
    """

    kind: Literal["timing", "count", "exact"]
    better: Literal["lower", "higher"] | None = "lower"
    pool: Literal["mean", "sum", "max"] = "mean"
    unusable: str | None = None
    help: str = ""
    out_of: str | None = None
    tie_breaker: str | None = None
    tie_breaker_within: Sequence[str] = ()
    floor: str | None = None
    rate: str | None = None
    rounds: int | None = None
    quantile: tuple[str, float] | None = None
    amplified_by: str | None = None
    estimable: bool = False
    unit: str = ""
    shown: bool = False


@dataclass(frozen=True)
class Guard:
    """The quality that a study must keep when it searches answer parameters and itself asks nothing of quality.

    Args:
        metric: The measure of quality, on which a configuration must be no worse than the default on the same inputs.
        meaning: Completes "A winner must have …", as in "no more failures than the default".
        margin: By how much a configuration may be worse than the default and still pass.
        enough: A value of `metric` that always passes, as does any better one.
        alternatives: Other metrics of quality. A study that names one has made its own demand, and gets no guard.
    """

    metric: str
    meaning: str
    margin: float = 0.0
    enough: float | None = None
    alternatives: Sequence[str] = ()


@dataclass(frozen=True)
class Mark:
    """A reference point on a chart, such as a published setting.

    Args:
        label: The text beside it, or on a plane its entry in the legend.
        x, y: Its place, in the units of the axes.
    """

    label: str
    x: float
    y: float


@dataclass(frozen=True)
class Chart:
    """A chart as data, stored with the study. A report leaves out those that the study gives nothing to draw.

    Args:
        kind: A "curve" shows the metrics `y` against the parameter `x` at the winner's other settings, and a "speedup"
            shows the same relative to the smallest `x`, beside the ideal. A run measures the points that these lack.
            A "plane" shows the trials at the parameters `x` and `y[0]`.
            "bars", "lines" and a "table" show the columns `y` against the column `x` of the rows in `source`.
        title: The heading.
        x, y: Names of parameters, metrics or columns, as `kind` says.
        color: The metric that colours a plane's points. Default: the objective. A count that has it as its
            `tie_breaker` gets a plane too.
        source: The key of the winner's `Sample.details` that holds the rows, as a list of mappings.
        unit: The title of the vertical axis.
        log_x: Whether the horizontal axis is logarithmic.
        marks: Reference points to draw.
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
    """What can be tuned on some hardware, and what comes back. It must not depend on the moment it is asked.

    Args:
        knobs: The parameters, by name.
        metrics: The figures of a sample, by name.
        objective: The metric that is tuned where the study names none.
        constraints: Conditions on the parameters, each mapped to the cure to print if no configuration meets it.
        points: The only valid configurations, where they come as a list.
        charts: What the report draws besides its usual charts.
        snippet: Python that applies a winner, for the report. `{best}` stands for the call that fetches it.
        units: The stated size of a measurement of a count.
        ranks: How many ranks measure. With None, as many as the knob `devices` says, or else one.
        required: Parameters that have no knob, and that the study must bring.
        takes_extra: Is given the pinned values, and returns whether a study may add parameters that have no knob.
        extra_metrics: Whether samples may hold metrics that are not listed. Those count as timings.
        estimate_seconds: Predicts the time of one measurement, so that an "auto" range can be cut to the time budget.
        guard: The quality to keep when answer parameters are searched.
        fallback_objective: The timing that decides where every configuration gives the same `objective`, to rounding.
        device: The device model that the figures belong to, where that is not the hardware at hand.
        equivalents: Is given a configuration, and returns the others that are the very same run, for cases that
            `Knob.when` cannot state. They hold no inactive parameter. Once one is tried, the rest are not.
    """

    knobs: Mapping[str, Knob]
    metrics: Mapping[str, Metric]
    objective: str
    constraints: Mapping[str, str] = field(default_factory=dict)
    points: Sequence[Config] | None = None
    charts: Sequence[Chart] = ()
    snippet: str = ""
    units: int = 1024
    ranks: int | None = None
    required: Sequence[str] = ()
    takes_extra: Callable[[Config], bool] | None = None
    extra_metrics: bool = False
    estimate_seconds: Callable[[Config], float] | None = None
    guard: Guard | None = None
    fallback_objective: str | None = None
    device: str | None = None
    equivalents: Callable[[Config], Sequence[Config]] | None = None


@dataclass(frozen=True)
class Inputs:
    """Which random data to measure on. Equal inputs must give the same data, and different ones independent data.

    Args:
        seed: The study's seed.
        stream: The phase that asks, so that the finals and a certificate get data that the search never saw.
        part: The number of this part of the stream.
        amplification: The multiple of `Metric.amplified_by` at which to draw the data. Only the data may change: what
            is measured must still be set up for the problem as stated. It is 1 unless the tuned count allows more, and
            a stream has one multiple throughout.
    """

    seed: int
    stream: str
    part: int = 0
    amplification: float = 1.0

    @property
    def entropy(self) -> int:
        """A seed below 2³¹ for this part alone, from which to make the data."""
        digest = hashlib.sha256(f"{self.seed}/{self.stream}/{self.part}".encode()).digest()
        return int.from_bytes(digest[:4], "big") >> 1


@dataclass(frozen=True)
class Effort:
    """How much to measure. With no argument set, it asks for one timing, as large as a steady figure needs.

    Args:
        stated: Whether to measure exactly the problem as stated, with no more shots and no mere sample of its slices.
        units: For a count, exactly how many units to measure, from the start of the inputs.
        reuse: Whether remembered work may be used. A sample that used any reports no timing.
        give_up: By metric, the total at which the candidate has lost: a count's value, or a tie-breaker's sum over the
            units. There the workload may stop, and set `Sample.cut_short`.
        seconds: In place of all else, for how long to estimate the rate of the count that is `Metric.estimable`. The
            sample then holds <rate>_estimate and the ends of its 95% interval, <rate>_low and <rate>_high. Its details
            may hold "sentences" to show beside them.
    """

    stated: bool = False
    units: int | None = None
    reuse: bool = False
    give_up: Mapping[str, float] = field(default_factory=dict)
    seconds: float | None = None


@dataclass(frozen=True)
class Answer:
    """What a measurement computed, so that the tuner can check that speed parameters leave it as it is.

    It may depend on the inputs, on `Effort.units` and on answer parameters, and on nothing else.

    Args:
        digest: A hash of a result that is exact.
        values: The numbers of a result that is subject to rounding.
        tolerance: The distance allowed between two answers' values, relative to the larger norm.
        absolute_tolerance: The distance allowed whatever the norms, for values that may be zero.
    """

    digest: str = ""
    values: Sequence[float] = ()
    tolerance: float = 1e-9
    absolute_tolerance: float = 0.0


@dataclass(frozen=True)
class Sample:
    """One measurement by the whole team. The tuner keeps rank 0's.

    Args:
        metrics: The figures, by the names in `Description.metrics`.
        units: How many units, such as shots, were measured.
        events: For each count, the indices of the units that it counted. Paired tests need them.
        details: JSON values to store with a winner, such as the rows of a chart.
        warnings: Sentences for the user.
        cut_short: Whether the measurement stopped at `Effort.give_up`.
        answer: What was computed, or None where this measurement has no whole answer to compare.
        histograms: For each figure that a `Metric.quantile` names, how many units had each value.
    """

    metrics: Mapping[str, float]
    units: int = 1
    events: Mapping[str, Sequence[int]] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    cut_short: bool = False
    answer: Answer | None = None
    histograms: Mapping[str, Mapping[float, int]] = field(default_factory=dict)


class Workload(ABC):
    """A tunable computation. The controller makes one to describe it, and each worker makes one to measure it.

    A subclass defines `describe` and `measure`. `autotune.check_workload` tests that it keeps this contract.

    Attributes:
        kernel_version: Raise it when old measurements stop holding.
        example: A small [problem] table that needs no file.
        effort_keys: The keys of [problem] that set only how much is measured.
        code_files: Code that the workload runs without importing it. An edit to any of it starts a sibling study.
        scratch_folder: A place for files that outlive a worker but not the run. The tuner sets it after `__init__`,
            the same in all workers, and removes it at the end. Whoever needs it makes it.
        fingerprint: A hash of the problem's content. Replace it where the problem names files.
        content_hash: A hash of what a library call is given, by which `tuned=` recognises the problem; or None.
    """

    kernel_version: ClassVar[str] = "1"
    example: ClassVar[Mapping[str, Any] | None] = None
    effort_keys: ClassVar[Sequence[str]] = ()
    code_files: Sequence[Path] = ()
    scratch_folder: Path | None = None

    def __init__(self, problem: Mapping[str, Any], folder: Path) -> None:
        """Validates the problem. It runs in the controller too, so it should import nothing heavy.

        Args:
            problem: The study's [problem] table.
            folder: Where the problem's relative paths start.

        Raises:
            BadInput: The problem is faulty.
        """
        self.problem = problem
        self.folder = folder
        self.fingerprint = fingerprint(problem)
        self.content_hash: str | None = None

    @abstractmethod
    def describe(self, hardware: Hardware) -> Description:
        """Returns what can be tuned on `hardware`. It runs in the controller, and must touch no device."""

    def prepare(self, rank: Rank) -> bytes:
        """Does the work that all trials share, such as a search for a contraction path, once per study.

        Args:
            rank: This worker's place in its team. Every rank of the team is called.

        Returns:
            Bytes for `load`. Rank 0's are stored with the study.
        """
        return b""

    def load(self, rank: Rank, prepared: bytes) -> None:  # noqa: B027
        """Readies a worker before its first measurement, such as by compiling and allocating.

        Args:
            rank: This worker's place in its team. Every rank of the team is called.
            prepared: What `prepare` returned on rank 0.
        """

    @abstractmethod
    def measure(self, rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample:
        """Measures once, with compilation and warm-up left out of the timings.

        An error is best raised on all ranks, since otherwise the team has to be started again.

        Args:
            rank: This worker's place among the ranks that measure. Each of them is called.
            config: The value of each active parameter.
            inputs: Which random data to use.
            effort: How much to measure.

        Returns:
            The measurement. Only rank 0's is kept.

        Raises:
            Infeasible: This configuration cannot run here.
            WrongAnswer: It ran, and gave a wrong result.
            MemoryError: It does not fit into the device's memory.
        """


def fingerprint(*parts: Any) -> str:
    """Returns a hash of JSON values, bytes, sets and arrays, which is the same in every process."""
    return hashlib.sha256(json.dumps(json_value(parts), sort_keys=True).encode()).hexdigest()
