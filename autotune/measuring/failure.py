"""The two ways in which a measurement ends without a sample."""

from autotune.records import Cause


class Failure(Exception):
    """This configuration gave no usable sample. The fields are those of a failed `TrialRecord`."""

    def __init__(
        self, cause: Cause, error: str, output: str | None = None, exit_status: int | None = None, killed: bool = False
    ) -> None:
        super().__init__(error)
        self.cause, self.error, self.output = cause, error, output or None
        self.exit_status, self.killed = exit_status, killed

    def __str__(self) -> str:
        if self.output:
            return f"{self.error}\nThe end of its output:\n{self.output.rstrip()}"
        return self.error


class OutOfTime(Exception):
    """The run's `minutes` are over."""
