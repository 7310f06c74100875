"""The two ways in which a measurement ends without a sample."""

from dataclasses import dataclass

from autotune.records import Cause


@dataclass(eq=False)
class Failure(Exception):
    """This configuration gave no usable sample. The fields are those of a failed `TrialRecord`."""

    cause: Cause
    error: str
    output: str | None = None
    exit_status: int | None = None
    killed: bool = False
    raised_at: str | None = None

    def __str__(self) -> str:
        if self.output:
            return f"{self.error}\nThe end of its output:\n{self.output.rstrip()}"
        return self.error


class OutOfTime(Exception):
    """The run's `minutes` are over."""
