"""What the three libraries' calls share: the devices that they run on, their keywords' help, and their warnings."""

import inspect
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

from runners.launch.launcher import Launcher
from runners.meters import cuda_in_use
from runners.rank import Rank, single_rank
from runners.team import Team
from workloads.errors import BadInput, Infeasible, WrongAnswer
from workloads.support.imports import OUR_PACKAGES
from workloads.support.settings import DEVICES, CheckedSettings, checked_value
from workloads.support.sizes import parse_bytes

T = TypeVar("T")

EXPECTED_ERRORS = (BadInput, Infeasible, MemoryError, WrongAnswer)  # these reach the caller from workers as themselves


@dataclass(frozen=True)
class Resources:
    """The keywords that say where a library call runs. Making one raises BadInput for a value of the wrong kind.

    Args:
        device: "cpu", "gpu", or "auto" for a GPU where there is one.
        devices: How many GPUs or CPU cores. One works in this process, and several in a process each.
        launcher: What starts those processes: "local", "mpi", "srun", "mpiexec", or a whole command.
        device_memory: The most to use on each device, in bytes or as "40GB". It is never over 90% of what is free.
    """

    device: str = "auto"
    devices: int = 1
    launcher: str = "local"
    device_memory: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.launcher, str):
            raise BadInput(f'launcher must be a text, such as "local" or "mpi", not {self.launcher!r}')
        object.__setattr__(self, "devices", checked_value("devices", self.devices, DEVICES))
        if self.device_memory is not None:
            object.__setattr__(self, "device_memory", parse_bytes(self.device_memory))

    @classmethod
    def taken_from(cls, keywords: dict[str, Any]) -> Self:
        """Removes the resources from a call's `keywords`, which leaves its parameters."""
        return cls(**{each.name: keywords.pop(each.name, each.default) for each in fields(cls)})

    @property
    def is_alone(self) -> bool:
        """Whether the call runs in the caller's own process."""
        return self.devices == 1 and self.launcher == "local"

    def team(self) -> Team:
        """Returns the workers, which start at their first use. Raises LaunchError if there are too few devices."""
        launcher = Launcher(self.launcher, self.device)
        team = launcher.team(launcher.take(self.devices))
        team.reports_progress = True
        return team

    def rank(self) -> Rank:
        """Returns the rank of a call in the caller's own process. Raises LaunchError if there is no such device."""
        return single_rank(self.device)

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls `function(rank, *arguments)` on every device, and returns the result of the first."""
        if self.is_alone:
            rank = self.rank()
            with as_current_device(rank):
                return function(rank, *arguments)
        with self.team() as team:
            return team.run(function, *arguments, expected=EXPECTED_ERRORS)[0]


def as_current_device(rank: Rank) -> AbstractContextManager[Any]:
    """Makes the rank's GPU torch's current one for a block, since Triton launches there wherever the tensors are."""
    cuda = cuda_in_use(rank)
    return cuda.device(rank.torch_device) if cuda else nullcontext()


def with_keywords_help(settings: type[CheckedSettings]) -> Callable[[T], T]:
    """Returns a decorator that writes the resources and `settings` into a docstring, in place of "{keywords}"."""
    lines = [inspect.cleandoc(Resources.__doc__ or "").partition("Args:\n")[2].lstrip()]
    lines.append(
        "    **keywords: Also these parameters. Those marked * can change the answer, and the rest only the speed."
    )
    for name, knob in settings.declared.items():
        if name != "devices":
            lines.append(f"        {name}={knob.default!r}{' *' if knob.changes_answer else ''}: {knob.help}")

    def complete(documented: T) -> T:
        documented.__doc__ = inspect.cleandoc(documented.__doc__ or "").replace("{keywords}", "\n".join(lines))
        return documented

    return complete


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the nearest line outside this project, however many wrappers lie between."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in OUR_PACKAGES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
