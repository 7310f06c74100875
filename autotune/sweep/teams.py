"""Workers that live on from one problem to the next, with all that they have imported and compiled."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Self

from runners.hardware import Device
from runners.launch.launcher import Launcher
from runners.team import Team


class KeptTeams:
    """Lends a launcher's teams, and closes them at the end of its own `with` block."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._teams: dict[tuple[Device, ...], Team] = {}
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def team(self, devices: Sequence[Device]) -> AbstractContextManager[Team]:
        """Returns the team on `devices`. Teams of another size end first, so that no device has two workers."""
        key = tuple(devices)
        if any(len(other) != len(key) for other in self._teams):
            self._exits.close()
            self._teams.clear()
        if key not in self._teams:
            self._teams[key] = self._exits.enter_context(self._launcher.team(devices))
        return nullcontext(self._teams[key])
