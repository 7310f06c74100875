"""Pattern search, after Hooke and Jeeves."""

import numpy as np

from autotune.search.context import SearchContext
from autotune.search.techniques.technique import Technique

_RUNNERS_UP = 4


class PatternSearch(Technique):
    """Polls along each ordered parameter of the best trial, and goes on in the directions that led to it."""

    name = "pattern_search"

    def propose(self, context: SearchContext) -> np.ndarray | None:
        coordinates, best = context.coordinates, context.best_points[0]
        free = coordinates.ordered & (coordinates.sizes > 1) & ~np.isnan(best)
        centre = coordinates.fractions(best)
        patterns = np.nan_to_num(centre - coordinates.fractions(context.best_points[1 : 1 + _RUNNERS_UP])) * free
        # The mesh shrinks as the best trials draw together, down to the next value.
        mesh = np.maximum(np.abs(patterns).mean(axis=0), np.maximum(1 / coordinates.sizes, 0.01))
        polls = np.diag(mesh)[free]
        moves = np.vstack([polls, -polls, patterns, patterns / 2])
        points = np.where(moves != 0, coordinates.at(centre + moves), best)
        return context.max_expected_improvement(context.eligible(points))
