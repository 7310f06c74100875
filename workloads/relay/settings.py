"""The decoder's knobs, their defaults and their allowed values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from search_spaces.parameters import Choice, Integer, Parameter, Real
from workloads.errors import BadInput
from workloads.support.settings import CheckedSettings

if TYPE_CHECKING:
    from workloads.relay.inputs.model import Model

# A shot's iterations always fit 31 bits. The `gpu_` knobs are accepted, and do nothing, on a CPU.
ALLOWED: Mapping[str, Parameter] = {
    "gamma0": Real(-1.99, 1.99),
    "gamma_low": Real(-1.99, 1.99),
    "gamma_high": Real(-1.99, 1.99),
    "gamma_seed": Integer(0, 2**32 - 1),
    "pre_iterations": Integer(1, 100_000),
    "leg_iterations": Integer(1, 20_000),
    "legs": Integer(0, 100_000),
    "solutions": Integer(1, 100_001),
    "precision": Choice(["int16", "float32"]),
    "batch_size": Integer(1, 2**24),
    "gpu_block_shots": Choice([32, 64, 128, 256], ordered=True),
    "gpu_block_nodes": Choice([1, 2, 4, 8, 16, 32], ordered=True),
    "gpu_warps": Choice([1, 2, 4, 8], ordered=True),
}
RING_BATCHES = 4  # a GPU's rings of waiting shots and of answers hold this many batches
MOVE_SHARE = 16  # compaction moves at most one in this many of a batch's shots at a time


@dataclass(frozen=True)
class Settings(CheckedSettings):
    """The decoder's parameters. Answers depend on the fields up to `precision`, and on none after it.

    Making one raises BadInput for a value outside `ALLOWED`, or for a reversed interval of memory strengths.
    """

    allowed = ALLOWED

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
        super().__post_init__()
        if self.gamma_low > self.gamma_high:
            raise BadInput(
                f"gamma_low ({self.gamma_low}) is above gamma_high ({self.gamma_high}); swap them, or narrow them"
            )


def device_bytes(model: "Model", settings: Settings, corrections: bool = False) -> int:
    """The GPU memory that `settings.batch_size` shots in flight need, at most. It is linear in the batch size."""
    width = 2 if settings.precision == "int16" else 4
    mechanisms, detectors, observable_words = model.num_mechanisms, model.num_detectors, model.num_observables // 64 + 1
    sign_bytes = model.num_edges // 8 + detectors
    record = 8 * (4 + observable_words + (mechanisms // 64 + 1 if corrections else 0))
    slot = 64 + record + width * mechanisms + (2 * width + 3) * detectors + sign_bytes
    shot = slot + slot // MOVE_SHARE + RING_BATCHES * (record + detectors // 8 + 1)
    tables = (24 + 8 * observable_words) * mechanisms + 8 * model.num_edges + 64 * sign_bytes + 16 * detectors
    return tables + 16 * (settings.legs + 4) + (settings.batch_size + settings.gpu_block_shots) * shot
