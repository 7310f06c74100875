"""One GPU that the job may use."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu(ABC):
    model: str
    uuid: str
    memory_bytes: int
    driver: str
    bus: str  # its PCI address as sysfs spells it, or ""
    mask: Mapping[str, str]  # the variables that leave a process this GPU alone
    handle: object

    @abstractmethod
    def joules(self) -> float | None:
        """The energy used since some past moment, where the GPU counts it."""

    @abstractmethod
    def processes(self) -> list[int]:
        """The ids of the processes that hold a context on it, as the host numbers them."""


def mask_entries(mask: str) -> list[str]:
    return [entry.strip() for entry in mask.split(",")]


def select(entries: list[str], uuids: list[str]) -> list[int]:
    """The positions that a mask names by index or by the start of a UUID. As in CUDA, a bad entry ends the list."""
    chosen: list[int] = []
    for entry in entries:
        if entry.isdecimal():
            matches = [int(entry)] if int(entry) < len(uuids) else []
        else:
            matches = [i for i, uuid in enumerate(uuids) if entry and uuid.lower().startswith(entry.lower())]
        if len(matches) != 1 or matches[0] in chosen:
            break
        chosen += matches
    return chosen
