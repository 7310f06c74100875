"""How much of a device's memory a kernel may use."""

from runners.hardware import Device
from runners.meters import free_memory_bytes
from runners.rank import Rank
from workloads.errors import require_gpu_libraries

_FREE_SHARE = 0.9  # the rest is for the collectives' buffers and for other processes
_NOMINAL_SHARE = 0.85  # which an idle GPU still offers under `_FREE_SHARE`, once its context is made


def usable_bytes(rank: Rank, cap_bytes: int | None = None, *, held_bytes: int = 0, coarse: bool = False) -> int:
    """Returns what the team's fullest device can spare now. All ranks call it together, so that they plan alike.

    Args:
        rank: The caller's place in its team.
        cap_bytes: The user's `device_memory`, which the result never exceeds.
        held_bytes: What the caller has allocated already, and counts as a part of its budget.
        coarse: Whether to round the free memory down to four bits, so that small changes leave a plan alone.

    Raises:
        BadInput: The device is a GPU, and its libraries are missing.
    """
    if rank.device.kind == "gpu":
        require_gpu_libraries()
    spare = int(_FREE_SHARE * min(rank.gather(free_memory_bytes(rank))))
    if coarse:
        spare -= spare % 2 ** max(spare.bit_length() - 4, 0)
    return min(spare + held_bytes, cap_bytes or spare + held_bytes)


def nominal_bytes(device: Device) -> int:
    """Returns what a study may count on without asking the device, as its description must."""
    return int(_NOMINAL_SHARE * device.memory_bytes) if device.kind == "gpu" else device.memory_bytes
