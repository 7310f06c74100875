"""Uniform crossover of two good trials, then mutation."""

import numpy as np

from autotune.search.context import SearchContext
from autotune.search.techniques.technique import Technique
from search_spaces.neighbourhoods import mutate

_PARENTS, _CHILDREN = 10, 128


class Genetic(Technique):
    name = "genetic"

    def propose(self, context: SearchContext) -> np.ndarray | None:
        rng = context.rng
        parents = context.leaders[:_PARENTS]
        mothers, fathers = (parents[rng.integers(len(parents), size=_CHILDREN)] for _ in range(2))
        children = np.where(rng.random(mothers.shape) < 0.5, mothers, fathers)
        return context.most_promising(context.open(mutate(context.coordinates, children, rng, changes=1)))
