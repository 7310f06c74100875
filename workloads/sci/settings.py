"""A solve's parameters."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from search_spaces.parameters import Choice, Integer, PowerOfTwo, Real
from workloads.support.settings import CheckedSettings, parameter

TILES = {"cpu": 16, "gpu": 64}  # the defaults of `tile`
FOR_LATER_ROUNDS = ("learning_rate", "train_steps", "growth", "final_rounds")  # one round's energy does not show them

_answer = partial(parameter, changes_answer=True)
_network = partial(_answer, when="selector == 'network'", implies={"selector": "network"})
_BATCH = Integer(1, 2**30)


@dataclass(frozen=True)
class Settings(CheckedSettings):
    """One configuration of the solver. Making one raises BadInput for a value that is not allowed."""

    # These change a round only by rounding. A size of None is chosen to fit the device.
    generate_batch: int | None = parameter(None, _BATCH, "source determinants in a batch of stage 1")
    infer_batch: int | None = parameter(None, _BATCH, "determinants in a batch of stage 2")
    energy_batch: int | None = parameter(None, _BATCH, "rows of the Hamiltonian in a batch of stage 3")
    prefetch: int = parameter(
        2, Integer(0, 16), "spilled batches sent to a GPU ahead of their use", suggested=Integer(0, 4), searched="gpu"
    )
    samples: int = parameter(
        256,
        Integer(1, 2**14),
        "splitter samples from each device",
        suggested=PowerOfTwo(16, 4096),
        searched=False,
        when="devices > 1",
    )
    tile: int | None = parameter(
        None, PowerOfTwo(1, 1024), "entries per step of a GPU program; sources to a row on a CPU", searched="gpu"
    )

    # These change the determinants that are found.
    selector: str = _answer("perturbative", Choice(["network", "perturbative"]), "what ranks the candidates")
    screening: float = _answer(
        1e-5, Real(0, 1), "the |H c| that a candidate must pass, in Hartree", suggested=Real(1e-7, 1e-3, log=True)
    )
    width: int = _network(64, Integer(1, 4096), "neurons in the hidden layer", suggested=PowerOfTwo(16, 256))
    learning_rate: float = _network(
        0.005, Real(1e-6, 1), "Adam's step size", suggested=Real(1e-3, 2e-2, log=True), when="train_steps > 0"
    )
    train_steps: int = _network(
        50, Integer(0, 100_000), "the most Adam steps in a round", suggested=Integer(10, 100, 10)
    )
    growth: float = _answer(
        2.0, Real(1.1, 16), "the factor by which a solve's space grows in a round", suggested=Real(1.5, 4, 0.25)
    )
    final_rounds: int = _answer(
        8, Integer(0, 1000), "at most, after a solve's space has stopped growing", suggested=Integer(0, 8)
    )

    @property
    def answer_part(self) -> tuple[Any, ...]:
        """The settings that may change what one round finds."""
        names = (name for name, knob in self.declared.items() if knob.changes_answer)
        return tuple(getattr(self, name) for name in names if name not in FOR_LATER_ROUNDS)
