"""How starting a team, or a call on it, fails."""

from dataclasses import dataclass
from typing import Literal

Cause = Literal["out_of_memory", "error", "crash", "timeout", "interrupted"]


class LaunchError(RuntimeError):
    """The devices or the workers cannot be had. The message names the cause and the cure."""


@dataclass(eq=False)
class WorkerFailure(Exception):
    """A call ended without a result. The team's workers are gone, and it starts new ones when it is next used.

    Attributes:
        cause: The kind of failure.
        message: The failure in words, for people.
        output: The end of what the rank at fault printed during the call.
        exception: What that rank raised, if it raised anything.
        killed: Whether a crash came from outside (SIGKILL, SIGTERM or a lost node), and so says nothing about the call.
        exit_status: The status of a worker that exited by itself. None after a signal, and for every other cause.
        raised_at: The class of `exception` and the line that raised it.
    """

    cause: Cause
    message: str
    output: str = ""
    exception: BaseException | None = None
    killed: bool = False
    exit_status: int | None = None
    raised_at: str | None = None

    def __str__(self) -> str:
        return self.message
