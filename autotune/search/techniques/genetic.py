"""A genetic algorithm with truncation selection, uniform crossover and uniform mutation."""

import numpy as np

from autotune.search.context import SearchContext
from autotune.search.techniques.technique import Technique
from search_spaces.neighbourhoods import mutate

_PARENTS, _CHILDREN = 10, 128


class Genetic(Technique):
    """Breeds children from the best trials. The Gaussian process picks among them."""

    name = "genetic"

    def propose(self, context: SearchContext) -> np.ndarray | None:
        rng = context.rng
        parents = context.best_points[:_PARENTS]
        mothers, fathers = (parents[rng.integers(len(parents), size=_CHILDREN)] for _ in range(2))
        children = np.where(rng.random(mothers.shape) < 0.5, mothers, fathers)
        return context.most_promising(context.eligible(mutate(context.coordinates, children, rng, changes=1)))
