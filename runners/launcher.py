"""From an allocation to teams."""

import dataclasses
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from runners.crew import Launch
from runners.devices import local_hardware
from runners.errors import LaunchError
from runners.hardware import Device, Hardware
from runners.team import Team

BOOT = (sys.executable, "-P", str(Path(__file__).with_name("boot.py")))

log = logging.getLogger("runners")


class Launcher:
    def __init__(self, name: str = "local", device: str = "auto") -> None:
        self.name = name
        self.device = device
        self._hardware: Hardware | None = None

    def survey(self) -> Hardware:
        if self._hardware is None:
            self._hardware = local_hardware(self.device)
        return self._hardware

    def take(self, count: int) -> tuple[Device, ...]:
        """The first `count` devices. More CPU devices than cores share the cores and the memory."""
        devices = self.survey().devices
        if count <= len(devices):
            return devices[:count]
        if devices[0].kind == "gpu":
            raise LaunchError(f"{count} devices were asked for, but the allocation has {len(devices)} GPUs")
        log.warning("%d devices share %d cores, so their timings say little about scaling.", count, len(devices))
        memory = devices[0].memory_bytes * len(devices) // count
        return tuple(dataclasses.replace(devices[0], index=index, memory_bytes=memory) for index in range(count))

    def team(self, devices: Sequence[Device]) -> Team:
        """Its workers start when it is first used."""
        return Team(devices, Launch([BOOT] * len(devices), len(devices)))
