"""The decoder's knobs, their defaults and their allowed values."""

from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING

from workloads.errors import BadInput, suggest

if TYPE_CHECKING:
    from workloads.relay.model import Model

# Knobs with a fixed set of values. The `gpu_` ones are accepted, and do nothing, on a CPU.
CHOICES: dict[str, tuple[str, ...] | tuple[int, ...]] = {
    "precision": ("int16", "float32"),
    "gpu_block_shots": (32, 64, 128, 256),
    "gpu_block_nodes": (1, 2, 4, 8, 16, 32),
    "gpu_warps": (1, 2, 4, 8),
}
# The other knobs' inclusive limits. A shot's iterations always fit 31 bits.
LIMITS: dict[str, tuple[float, float]] = {
    "gamma0": (-1.99, 1.99),
    "gamma_low": (-1.99, 1.99),
    "gamma_high": (-1.99, 1.99),
    "gamma_seed": (0, 2**32 - 1),
    "pre_iterations": (1, 100_000),
    "leg_iterations": (1, 20_000),
    "legs": (0, 100_000),
    "solutions": (1, 100_001),
    "batch_size": (1, 2**24),
}
RING_BATCHES = 4  # a GPU's rings of waiting shots and of answers hold this many batches
MOVE_SHARE = 16  # compaction moves at most one in this many of a batch's shots at a time


@dataclass(frozen=True)
class Settings:
    """Answers depend on the fields up to `precision`, and on none after it."""

    gamma0: float = 0.125  # the first pass's memory strength
    gamma_low: float = -0.24  # each further leg draws its strengths from [gamma_low, gamma_high]
    gamma_high: float = 0.66
    gamma_seed: int = 0
    pre_iterations: int = 80
    leg_iterations: int = 60
    legs: int = 50  # after the first pass
    solutions: int = 1
    precision: str = "int16"
    batch_size: int = 1024  # shots in flight on a GPU; on a CPU, the shots of a shard
    gpu_block_shots: int = 64  # a program's tile is this many shots of `gpu_block_nodes` checks or mechanisms
    gpu_block_nodes: int = 8
    gpu_warps: int = 4

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, _checked(field.name, getattr(self, field.name), type(field.default)))
        if self.gamma_low > self.gamma_high:
            raise BadInput(
                f"gamma_low ({self.gamma_low}) is above gamma_high ({self.gamma_high}); swap them, or narrow them"
            )


def _checked(name: str, value: object, kind: type) -> object:
    """`value` as a plain `kind`, so that NumPy's scalars are welcome and equal settings hash alike."""
    accepted, noun = {int: (Integral, "a whole number"), float: (Real, "a number"), str: (str, "a text")}[kind]
    if isinstance(value, bool) or not isinstance(value, accepted):
        raise BadInput(f"{name} must be {noun}, not {value!r}")
    if name in CHOICES:
        if value not in CHOICES[name]:
            raise BadInput(f"{name} cannot be {value!r}; {suggest(str(value), map(str, CHOICES[name]))}")
    elif not LIMITS[name][0] <= value <= LIMITS[name][1]:  # type: ignore[operator]
        raise BadInput(f"{name} must be from {LIMITS[name][0]:,} to {LIMITS[name][1]:,}, not {value!r}")
    return kind(value)


def device_bytes(model: "Model", settings: Settings, corrections: bool = False) -> int:
    """The GPU memory that `settings.batch_size` shots in flight need, at most. It is linear in the batch size."""
    width = 2 if settings.precision == "int16" else 4
    mechanisms, detectors, observable_words = model.num_mechanisms, model.num_detectors, model.num_observables // 64 + 1
    sign_bytes = model.num_edges // 8 + detectors
    record = 8 * (4 + observable_words + corrections * (mechanisms // 64 + 1))
    slot = 64 + record + width * mechanisms + (2 * width + 3) * detectors + sign_bytes
    shot = slot + slot // MOVE_SHARE + RING_BATCHES * (record + detectors // 8 + 1)
    tables = (24 + 8 * observable_words) * mechanisms + 8 * model.num_edges + 64 * sign_bytes + 16 * detectors
    return tables + 16 * (settings.legs + 4) + (settings.batch_size + settings.gpu_block_shots) * shot
