"""What the vendors' modules share: the description of a GPU, and the reading of a visibility mask."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu(ABC):
    """One GPU, or one MIG instance or partition, that the job may use."""

    model: str
    key: str  # tells it from the host's other GPUs in every process, whatever their masks
    memory_bytes: int
    driver: str
    bus: str  # its PCI address as sysfs spells it, or ""
    mask: Mapping[str, str]  # the environment variables that show a process this GPU and no other
    job_mask: Mapping[str, str]  # those to change, if any, for a runtime to see the job's GPUs as they are listed
    handle: object  # the vendor library's own

    @abstractmethod
    def joules(self) -> float | None:
        """Returns the energy used since some past moment, or None if the GPU does not count it."""

    @abstractmethod
    def processes(self) -> list[int]:
        """Returns the ids of the processes that hold a context on it, as the host numbers them."""


def mask_entries(mask: str) -> list[str]:
    """Splits the value of a variable such as CUDA_VISIBLE_DEVICES into its entries."""
    return [entry.strip() for entry in mask.split(",")]


def select_by_mask(mask: str, uuids: list[str]) -> list[int]:
    """Returns the positions in `uuids` that a mask names, in the mask's order.

    An entry is an index or the start of a UUID. As in CUDA, an unknown, ambiguous or repeated entry ends the list.
    """
    chosen: list[int] = []
    for entry in mask_entries(mask):
        if entry.isdecimal():
            matches = [int(entry)] if int(entry) < len(uuids) else []
        else:
            matches = [i for i, uuid in enumerate(uuids) if entry and uuid.lower().startswith(entry.lower())]
        if len(matches) != 1 or matches[0] in chosen:
            break
        chosen += matches
    return chosen
