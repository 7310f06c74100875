"""A solve's knobs, their defaults and their allowed values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from search_spaces.parameters import Choice, Integer, Parameter, PowerOfTwo, Real
from workloads.support.settings import CheckedSettings

TILES = {"cpu": 16, "gpu": 64}  # the defaults
ALLOWED: Mapping[str, Parameter] = {
    "generate_batch": Integer(1, 2**30),
    "infer_batch": Integer(1, 2**30),
    "energy_batch": Integer(1, 2**30),
    "prefetch": Integer(0, 16),
    "samples": Integer(1, 2**14),
    "tile": PowerOfTwo(1, 1024),
    "selector": Choice(["network", "perturbative"]),
    "growth": Real(1.1, 16),
    "screening": Real(0, 1),
    "final_rounds": Integer(0, 1000),
    "width": Integer(1, 4096),
    "learning_rate": Real(1e-6, 1),
    "train_steps": Integer(0, 100_000),
}


@dataclass(frozen=True)
class Settings(CheckedSettings):
    allowed = ALLOWED

    # These change a round only by rounding. A size of None is chosen to fit the device.
    generate_batch: int | None = None  # source determinants
    infer_batch: int | None = None  # determinants through the selector
    energy_batch: int | None = None  # rows of the Hamiltonian
    prefetch: int = 2  # batches copied to a GPU ahead of their use; 0 overlaps nothing
    samples: int = 256  # that each rank offers for the choice of splitters
    tile: int | None = None  # on a GPU, table entries per step of a program; on a CPU, sources that share a table row

    # These change the determinants that are found.
    selector: str = "network"
    growth: float = 2.0
    screening: float = 1e-5  # Hartree: a source proposes a determinant where |H c| is above this
    final_rounds: int = 8  # at most, after the space has stopped growing
    width: int = 64
    learning_rate: float = 0.005
    train_steps: int = 50

    @property
    def answer_part(self) -> tuple[Any, ...]:
        """The settings that may change what one round finds."""
        return (self.selector, self.screening, self.width)
