"""The contractor's parameters, their defaults and their allowed values."""

from collections.abc import Mapping
from dataclasses import dataclass

from search_spaces.parameters import Choice, Integer, Parameter
from workloads.errors import BadInput
from workloads.support.settings import CheckedSettings

SMALLEST_TILE_BYTES = 2**6
# Parameters for one kind of device are accepted, and do nothing, on the other.
ALLOWED: Mapping[str, Parameter] = {
    "devices": Integer(1, 2**16),
    "plan": Choice(["slice", "distribute", "auto"]),
    "group_size": Integer(0, 2**16),
    "distribute_from_bytes": Integer(1, 2**50),
    "overlap_chunks": Integer(1, 256),
    "precision": Choice(["single", "double"]),
    "layout": Choice(["lifetime", "operand"]),
    "cpu_tile_bytes": Integer(SMALLEST_TILE_BYTES, 2**24),
    "gpu_tile_m": Choice([32, 64, 128, 256], ordered=True),
    "gpu_tile_n": Choice([16, 32, 64, 128], ordered=True),
    "gpu_tile_k": Choice([16, 32, 64], ordered=True),
    "gpu_warps": Choice([2, 4, 8], ordered=True),
    "gpu_dot": Choice(["ieee", "tf32x3"]),
}


@dataclass(frozen=True)
class Settings(CheckedSettings):
    """One configuration of the contractor. Making one raises BadInput for a value that is not allowed."""

    allowed = ALLOWED

    devices: int = 1
    plan: str = "auto"
    group_size: int = 0  # under "auto", the devices that share one slice; 0 leaves it to the planner
    distribute_from_bytes: int = 2**20  # steps on smaller tensors are repeated on every device of a group
    overlap_chunks: int = 8  # the pieces in which an exchanged operand arrives
    precision: str = "double"
    layout: str = "lifetime"
    cpu_tile_bytes: int = 2**16
    gpu_tile_m: int = 64  # GPU tiles count real numbers, and shrink to fit a step
    gpu_tile_n: int = 64
    gpu_tile_k: int = 32
    gpu_warps: int = 4
    gpu_dot: str = "ieee"  # "tf32x3" makes a single-precision product from three on NVIDIA's tensor cores

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.plan == "auto" and self.group_size and self.devices % self.group_size:
            raise BadInput(f"group_size = {self.group_size} does not divide devices = {self.devices}; change either")

    @property
    def group_sizes(self) -> list[int]:
        """The numbers of devices to a slice that the planner may choose from."""
        stated = {"slice": 1, "distribute": self.devices, "auto": self.group_size}[self.plan]
        if stated:
            return [stated]
        return [size for size in range(1, self.devices + 1) if self.devices % size == 0]

    def element_bytes(self, is_complex: bool) -> int:
        """Returns the size of one entry of a tensor in this precision."""
        return (4 if self.precision == "single" else 8) * (2 if is_complex else 1)
