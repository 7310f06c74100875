"""Neighbourhood search: change one parameter of the best trial that still has untried neighbours."""

import numpy as np

from autotune.search.situation import Situation
from autotune.search.techniques.technique import Technique
from search_spaces.neighbourhoods import one_change

_LEADERS = 8


class Neighbourhood(Technique):
    name = "neighbourhood"

    def propose(self, situation: Situation) -> np.ndarray | None:
        for leader in situation.leaders[:_LEADERS]:
            if len(neighbours := situation.open(one_change(situation.coordinates, leader, situation.rng))):
                return situation.most_promising(neighbours)
        return None
