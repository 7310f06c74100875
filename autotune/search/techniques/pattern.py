"""Pattern search: poll along each ordered parameter of the best trial, and halve the step while it stays the best."""

import numpy as np

from autotune.search.situation import Situation
from autotune.search.techniques.technique import Technique

_FIRST_STEP, _LAST_STEP = 0.25, 1e-4  # as fractions of a range


class PatternSearch(Technique):
    name = "pattern_search"
    _step = _FIRST_STEP
    _centre = b""

    def propose(self, situation: Situation) -> np.ndarray | None:
        coordinates, best = situation.coordinates, situation.leaders[0]
        self._step = self._step / 2 if best.tobytes() == self._centre else min(self._step * 2, _FIRST_STEP)
        self._centre = best.tobytes()
        axes = np.eye(len(best))[coordinates.ordered & (coordinates.sizes > 1) & ~np.isnan(best)]
        directions = np.vstack([axes, -axes])
        moved = coordinates.at(coordinates.fractions(best) + self._step * directions)
        adjacent = np.clip(best + directions, 0, coordinates.sizes - 1)
        moved = np.where((moved == best) & (coordinates.sizes < np.inf), adjacent, moved)
        polls = situation.open(np.where(directions != 0, moved, best))
        if not len(polls) or self._step < _LAST_STEP:
            self._step = 2 * _FIRST_STEP
        return situation.most_promising(polls)
