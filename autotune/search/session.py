"""The search as the trial loop sees it: ask for a configuration, tell its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from autotune.search.baselines import Grid, OptunaBaseline
from autotune.search.outcome import Guide, TrialOutcome
from autotune.search.unexplored import Unexplored
from search_spaces.parameters import Config
from search_spaces.space import Space
from workloads.errors import BadInput, suggest

__all__ = ["SAMPLERS", "Guide", "Proposal", "Search", "TrialOutcome"]

SAMPLERS = ("bandit", "tpe", "random", "grid")


@dataclass(frozen=True)
class Proposal:
    config: Config  # with the pinned parameters, and without the inactive ones
    proposer: str


class Strategy(Protocol):
    def propose(self, rng: np.random.Generator) -> tuple[np.ndarray, str] | None: ...

    def observe(self, point: np.ndarray, outcome: TrialOutcome, proposer: str) -> None: ...


class Search:
    """Only the bandit uses `guides`, and only their ranking.

    It also keeps `spacing`, a share of a real parameter's range, between a proposal and the good trials.
    """

    def __init__(
        self,
        space: Space,
        sampler: str,
        seed: int,
        objectives: int,
        default: Config | None = None,
        guides: Sequence[Guide] = (),
        spacing: float = 0.0,
    ) -> None:
        self._space, self._seed = space, seed % 2**64
        self._unexplored = Unexplored(space)
        self._default = None if default is None else self._point(default)
        self._strategy: Strategy
        if sampler == "bandit":
            from autotune.search.ensemble import Ensemble  # loads scikit-learn

            self._strategy = Ensemble(self._unexplored, objectives, guides, spacing)
        elif sampler == "grid":
            self._strategy = Grid(self._unexplored)
        elif sampler in SAMPLERS:
            self._strategy = OptunaBaseline(self._unexplored, sampler, objectives)
        else:
            raise BadInput(f"sampler = {sampler!r} is not known; {suggest(sampler, SAMPLERS)}")

    def ask(self) -> Proposal | None:
        """A valid configuration that was neither asked for nor told before, or None when none is left."""
        if self._default is not None and self._default in self._unexplored:
            point, proposer = self._default, "default"
        # The count in the seed gives a resumed study new random numbers.
        elif proposed := self._strategy.propose(np.random.default_rng([self._seed, self._unexplored.taken])):
            point, proposer = proposed
        else:
            return None
        self._unexplored.take(point)
        return Proposal(self._space.coordinates.config(point), proposer)

    def tell(self, config: Config, outcome: TrialOutcome, proposer: str) -> None:
        """`config` need not have been asked for. One outside the space is passed over."""
        if (point := self._point(config)) is not None:
            self._unexplored.take(point)
            self._strategy.observe(point, outcome, proposer)

    def reserve(self, config: Config) -> None:
        """Keeps `config` from being proposed, since it is being measured elsewhere."""
        if (point := self._point(config)) is not None:
            self._unexplored.take(point)

    @property
    def used_up(self) -> bool:
        return self._unexplored.any(np.random.default_rng(self._seed)) is None

    def _point(self, config: Config) -> np.ndarray | None:
        return self._space.coordinates.points([self._space.active(config)])[0] if config in self._space else None
