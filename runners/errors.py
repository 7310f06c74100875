"""How starting a team, or a call on it, fails."""

from typing import Literal

Cause = Literal["out_of_memory", "error", "crash", "timeout", "interrupted"]


class LaunchError(RuntimeError):
    """The devices or the workers cannot be had. The message names the cause and the cure."""


class WorkerFailure(Exception):
    """A call ended without a result. The team's workers are gone, and it starts new ones when it is next used."""

    def __init__(self, cause: Cause, message: str, output: str = "", exception: BaseException | None = None) -> None:
        super().__init__(cause, message, output, exception)
        self.cause = cause
        self.message = message
        self.output = output  # the end of what the rank at fault printed during the call
        self.exception = exception  # what it raised, if it did

    def __str__(self) -> str:
        return self.message
