"""Neighbourhood search: change one parameter of the best trial that still has untried neighbours."""

import numpy as np

from autotune.search.context import SearchContext
from autotune.search.techniques.technique import Technique
from search_spaces.neighbourhoods import one_change

_LEADERS = 8


class Neighbourhood(Technique):
    name = "neighbourhood"

    def propose(self, context: SearchContext) -> np.ndarray | None:
        for leader in context.leaders[:_LEADERS]:
            if len(neighbours := context.open(one_change(context.coordinates, leader, context.rng))):
                return context.most_promising(neighbours)
        return None
