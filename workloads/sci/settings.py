"""The knobs of a solve."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from search_spaces.parameters import Choice, Integer, Parameter, PowerOfTwo, Real
from workloads.errors import BadInput, suggest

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
class Settings:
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

    def __post_init__(self) -> None:
        for name, allowed in ALLOWED.items():
            value = getattr(self, name)
            if value is None and getattr(Settings, name) is None:
                continue
            if value not in allowed:
                raise BadInput(f"{name} = {value!r} is not allowed; {_cure(value, allowed)}")
            if isinstance(allowed, Integer | PowerOfTwo):
                object.__setattr__(self, name, int(value))

    @property
    def answer_part(self) -> tuple[Any, ...]:
        """The settings that may change what one round finds."""
        return (self.selector, self.screening, self.width)

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "Settings":
        known = [field.name for field in fields(cls)]
        for name in parameters:
            if name not in known:
                raise BadInput(f"there is no setting {name!r}; {suggest(name, known)}")
        return cls(**parameters)


def _cure(value: Any, allowed: Parameter) -> str:
    if isinstance(allowed, Choice):
        return suggest(str(value), map(str, allowed.values))
    kind = {Integer: "a whole number", PowerOfTwo: "a power of two", Real: "a number"}[type(allowed)]
    return f"give {kind} from {allowed.low:,} to {allowed.high:,}"
