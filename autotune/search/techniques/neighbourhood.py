"""Local search in the one-exchange neighbourhood."""

import numpy as np

from autotune.search.context import SearchContext
from autotune.search.techniques.technique import Technique
from search_spaces.neighbourhoods import one_change

_BEST_POINTS = 8


class Neighbourhood(Technique):
    """Changes one parameter of the best trial that still has untried neighbours."""

    name = "neighbourhood"

    def propose(self, context: SearchContext) -> np.ndarray | None:
        for point in context.best_points[:_BEST_POINTS]:
            neighbours = context.eligible(one_change(context.coordinates, point, context.rng))
            if len(neighbours):
                return context.max_expected_improvement(neighbours)
        return None
