"""The contractor's knobs, their defaults and their allowed values."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from workloads.errors import BadInput, suggest

# Knobs with a fixed set of values. Those for one kind of device are accepted, and do nothing, on the other.
CHOICES: dict[str, tuple[str, ...] | tuple[int, ...]] = {
    "plan": ("slice", "distribute", "auto"),
    "precision": ("single", "double"),
    "layout": ("lifetime", "operand"),
    "gpu_tile_m": (32, 64, 128, 256),
    "gpu_tile_n": (16, 32, 64, 128),
    "gpu_tile_k": (16, 32, 64),
    "gpu_warps": (2, 4, 8),
    "gpu_dot": ("ieee", "tf32x3"),
}
# The other knobs' inclusive limits.
LIMITS: dict[str, tuple[int, int]] = {
    "devices": (1, 2**16),
    "group_size": (0, 2**16),
    "distribute_from_bytes": (1, 2**50),
    "overlap_chunks": (1, 256),
    "cpu_tile_bytes": (2**6, 2**24),
}


@dataclass(frozen=True)
class Settings:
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
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if isinstance(field.default, int):
                if isinstance(value, bool) or not isinstance(value, Integral):
                    raise BadInput(f"{name} must be a whole number, not {value!r}")
                object.__setattr__(self, name, int(value))
            if name in CHOICES and value not in CHOICES[name]:
                raise BadInput(f"{name} cannot be {value!r}; {suggest(str(value), map(str, CHOICES[name]))}")
            if name in LIMITS and not LIMITS[name][0] <= value <= LIMITS[name][1]:
                raise BadInput(f"{name} must be from {LIMITS[name][0]:,} to {LIMITS[name][1]:,}, not {value!r}")
        if self.plan == "auto" and self.group_size and self.devices % self.group_size:
            raise BadInput(f"group_size = {self.group_size} does not divide devices = {self.devices}; change either")

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "Settings":
        known = [field.name for field in fields(cls)]
        if unknown := sorted(parameters.keys() - known):
            raise BadInput(f"there is no parameter {unknown[0]!r}; {suggest(unknown[0], known)}")
        return cls(**parameters)

    @property
    def group_sizes(self) -> list[int]:
        """Those that the planner may choose from."""
        if size := {"slice": 1, "distribute": self.devices, "auto": self.group_size}[self.plan]:
            return [size]
        return [size for size in range(1, self.devices + 1) if self.devices % size == 0]

    def element_bytes(self, is_complex: bool) -> int:
        return (4 if self.precision == "single" else 8) * (1 + is_complex)
