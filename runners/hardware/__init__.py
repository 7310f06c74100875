"""What a team runs on. `Device` and `Hardware` are plain data, and the modules here find them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Device:
    """One GPU, or one CPU core.

    Attributes:
        kind: "cpu" or "gpu".
        model: The vendor's name for it. Results are stored and looked up under this name.
        memory_bytes: A GPU's own memory. For a core, its share of what the job may use.
        index: Its position among the devices that the job sees on its host.
        host: The name of its host.
        driver: The version of a GPU's driver, or "".
    """

    kind: Literal["cpu", "gpu"]
    model: str
    memory_bytes: int
    index: int = 0
    host: str = ""
    driver: str = ""


@dataclass(frozen=True)
class Hardware:
    """The devices of an allocation, and the host of the first one.

    Attributes:
        devices: Every device that a study may use, host by host. All are of one model.
        host_cpu: The model of the first host's CPU.
        cores: How many cores the job may use on that host.
        memory_bytes: How much main memory the job may use on that host.
        versions: The versions of Python and of the installed kernel libraries, by name.
    """

    devices: tuple[Device, ...]
    host_cpu: str
    cores: int
    memory_bytes: int
    versions: Mapping[str, str] = field(default_factory=dict)

    @property
    def device(self) -> Device:
        """The first device, which has the same kind and model as all the others."""
        return self.devices[0]
