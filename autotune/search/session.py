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
    """A configuration to measure, and the name of the technique that proposed it."""

    config: Config  # with the pinned parameters, and without the inactive ones
    proposer: str


class Sampler(Protocol):
    """What `sampler` in a study's [search] table names."""

    def propose(self, rng: np.random.Generator) -> tuple[np.ndarray, str] | None:
        """Returns a valid, untaken point and its proposer's name, or None when the space is used up."""

    def observe(self, point: np.ndarray, outcome: TrialOutcome, proposer: str) -> None:
        """Takes in the outcome of a trial, which it need not have proposed."""


class Search:
    """An ask-and-tell search over a space. The same seed and the same outcomes give the same proposals.

    Args:
        space: The valid configurations.
        sampler: One of `SAMPLERS`.
        seed: Any whole number.
        objectives: How many scores a trial has.
        default: The configuration to propose first, if it is in the space.
        guides: The trials of sibling studies, for a warm start. Only the bandit uses them, and only their ranking.
        spacing: The fraction of a real parameter's range that the bandit keeps between a proposal and the best trials.
        time_limited: Whether the run has a time limit, so that the bandit weighs what a trial costs.

    Raises:
        BadInput: The sampler is not known, or it is "grid" and the space is not finite.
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
        time_limited: bool = False,
    ) -> None:
        self._space, self._seed = space, seed % 2**64
        self._unexplored = Unexplored(space)
        self._default = None if default is None else self._point(default)
        self._sampler: Sampler
        if sampler == "bandit":
            from autotune.search.ensemble import Ensemble  # loads scikit-learn

            self._sampler = Ensemble(self._unexplored, objectives, guides, spacing, time_limited)
        elif sampler == "grid":
            self._sampler = Grid(self._unexplored)
        elif sampler in SAMPLERS:
            self._sampler = OptunaBaseline(self._unexplored, sampler, objectives)
        else:
            raise BadInput(f"sampler = {sampler!r} is not known; {suggest(sampler, SAMPLERS)}")

    def ask(self) -> Proposal | None:
        """Returns a valid configuration that was neither asked for nor told before, or None when none is left."""
        if self._default is not None and self._default in self._unexplored:
            point, proposer = self._default, "default"
        else:
            # The count in the seed gives a resumed study new random numbers.
            proposed = self._sampler.propose(np.random.default_rng([self._seed, self._unexplored.taken]))
            if proposed is None:
                return None
            point, proposer = proposed
        self._unexplored.take(point)
        return Proposal(self._space.coordinates.config(point), proposer)

    def tell(self, config: Config, outcome: TrialOutcome, proposer: str) -> None:
        """Records a trial's outcome.

        Args:
            config: It need not have been asked for. One outside the space is passed over.
            outcome: How the trial went.
            proposer: The technique to credit, from its `Proposal`.
        """
        point = self._point(config)
        if point is not None:
            self._unexplored.take(point)
            self._sampler.observe(point, outcome, proposer)

    @property
    def used_up(self) -> bool:
        """Whether no configuration is left to propose."""
        return self._unexplored.any(np.random.default_rng(self._seed)) is None

    def _point(self, config: Config) -> np.ndarray | None:
        return self._space.coordinates.points([self._space.active(config)])[0] if config in self._space else None
