"""What a team runs on, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Device:
    """One GPU, or one CPU core."""

    kind: Literal["cpu", "gpu"]
    model: str
    memory_bytes: int  # a GPU's own; for a core, its share of what the job may use
    index: int = 0  # among the devices that the job sees on its host
    host: str = ""
    driver: str = ""


@dataclass(frozen=True)
class Hardware:
    """The devices of an allocation, all of one model, and the host of the first."""

    devices: tuple[Device, ...]
    host_cpu: str
    cores: int
    memory_bytes: int
    versions: Mapping[str, str] = field(default_factory=dict)  # of Python and the installed kernel libraries

    @property
    def device(self) -> Device:
        return self.devices[0]
