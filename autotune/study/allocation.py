"""The hardware that a study runs on."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from runners.errors import LaunchError
from runners.hardware import Device, Hardware
from runners.launch.launcher import Launcher
from workloads.errors import BadInput


def checked_launcher(name: str, device: str) -> Launcher:
    """Returns a launcher that has found its hardware. Raises BadInput, since only the user can cure a failure."""
    try:
        launcher = Launcher(name, device)
        launcher.hardware()
    except LaunchError as error:
        raise BadInput(str(error)) from None
    return launcher


def take(launcher: Launcher, count: int) -> Sequence[Device]:
    """Returns the launcher's first `count` devices. Raises BadInput where it has too few."""
    try:
        return launcher.take(count)
    except LaunchError as error:
        raise BadInput(f"{error}; lower devices in [parameters], or parallel in [search]") from None


def environment(hardware: Hardware) -> dict[str, Any]:
    """Returns what every study, trial and winner records of the machine."""
    host = {name: value for name, value in asdict(hardware).items() if name != "devices"}
    return {"device": hardware.device.model, "devices": len(hardware.devices), "driver": hardware.device.driver, **host}
