"""Uniform crossover of two good trials, then mutation."""

import numpy as np

from autotune.search.situation import Situation
from autotune.search.techniques.technique import Technique
from search_spaces.neighbourhoods import mutate

_PARENTS, _CHILDREN = 10, 128


class Genetic(Technique):
    name = "genetic"

    def propose(self, situation: Situation) -> np.ndarray | None:
        rng = situation.rng
        parents = situation.leaders[:_PARENTS]
        mothers, fathers = (parents[rng.integers(len(parents), size=_CHILDREN)] for _ in range(2))
        children = np.where(rng.random(mothers.shape) < 0.5, mothers, fathers)
        return situation.most_promising(situation.open(mutate(situation.coordinates, children, rng, changes=1)))
