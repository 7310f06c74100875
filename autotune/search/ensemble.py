"""Techniques that share one history."""

from collections.abc import Sequence

import numpy as np

from autotune.search.history import History
from autotune.search.outcome import Guide, Outcome
from autotune.search.unexplored import Unexplored


class Ensemble:
    def __init__(self, unexplored: Unexplored, objectives: int, guides: Sequence[Guide] = ()) -> None:
        self._unexplored, self._objectives = unexplored, objectives
        self._history = History(objectives)

    def propose(self, rng: np.random.Generator) -> tuple[np.ndarray, str] | None:
        if len(self._history) >= 6:
            best = self._history.points[self._history.ranks(rng.dirichlet(np.ones(self._objectives))).argmin()]
            changed = rng.random((64, len(best))) * len(best) < 1.5
            mutants = np.where(changed, self._unexplored.coordinates.uniform(rng, 64), best)
            if len(points := self._unexplored.among(mutants, rng)):
                return points[0], "mutation"
        point = self._unexplored.any(rng)
        return None if point is None else (point, "random")

    def observe(self, point: np.ndarray, outcome: Outcome, proposer: str) -> None:
        self._history.add(point, outcome)
