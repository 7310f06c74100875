"""What the controller asks of an objective, whatever its kind of metric."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from autotune.measuring.bench import Bench
from autotune.measuring.measurement import Measurement
from autotune.objectives.certificate.certifier import Certifier
from autotune.objectives.finals import Decision, Finals
from autotune.objectives.guard import QualityGuard
from autotune.records import Attempt, SampleRecord, TrialRecord


@dataclass(frozen=True)
class TrialResult:
    """The figures of a trial that ran, as its `TrialRecord` will hold them."""

    scores: Sequence[float]  # one for each objective; lower is better
    metrics: Mapping[str, float]
    pruned: bool
    violation: float = 0.0
    standard_errors: Mapping[str, float] = field(default_factory=dict)


class Objective(ABC):
    """Measures a study's trials and confirms its winner, for one kind of metric.

    Several threads may `measure` at once. The other methods are called by one at a time.
    """

    spacing = 0.0  # the share of a real parameter's range within which two candidates cannot be told apart
    finals_share = 0.3  # the most of the time limit that the search leaves to the finals
    certifier: Certifier | None = None  # where the study names a count
    guard: QualityGuard | None = None  # where it searches answer parameters and asks nothing of quality

    @abstractmethod
    def measure(self, measurement: Measurement) -> TrialResult:
        """Measures one trial, for no longer than it takes to see that it has lost. Raises Failure or OutOfTime."""

    @abstractmethod
    def observe(self, trial: TrialRecord, samples: Sequence[SampleRecord]) -> None:
        """Takes in a trial that has scores, from this run or an earlier one."""

    def catch_up(self, bench: Bench, deadline: float) -> None:  # noqa: B027
        """Before a trial, does any measuring of earlier candidates that the trial will need."""

    @abstractmethod
    def closing_seconds(self) -> tuple[float, float]:
        """The least time that choosing the winner needs, and the time that it could use."""

    @abstractmethod
    def confirm(self, finals: Finals, ranked: Sequence[TrialRecord]) -> Decision:
        """Chooses among the best trials, the default and the reigning winner.

        Args:
            finals: Where to measure, until when, and against whom.
            ranked: The trials that met the requirements, best first.

        Raises:
            Unmet: No finalist meets the requirements.
            StudyFailed: Every finalist failed.
            OutOfTime: There was no time to compare them.
        """

    def resume(self, finals: Finals, attempt: Attempt) -> Decision:
        """Finishes a certificate that was interrupted. Its winner was chosen before it began."""
        assert self.certifier is not None
        return self.certifier.certify(finals, attempt.parameters, attempt)
