"""Differential evolution (DE/best/1/bin), whose steps shrink and turn with the spread of the good trials."""

import numpy as np

from autotune.search.context import SearchContext
from autotune.search.techniques.technique import Technique

_POPULATION, _CHILDREN = 16, 128
_CROSSOVER = 0.8


class DifferentialEvolution(Technique):
    """Moves the best trial by the scaled difference of two good ones. The Gaussian process picks among the children."""

    name = "differential_evolution"

    def propose(self, context: SearchContext) -> np.ndarray | None:
        coordinates, rng = context.coordinates, context.rng
        population = coordinates.fractions(context.best_points[:_POPULATION])
        rows = rng.permuted(np.tile(np.arange(len(population)), (_CHILDREN, 1)), axis=1)
        first, second = population[rows[:, 0]], population[rows[:, 1]]
        difference = np.nan_to_num(first - second)
        shifted = coordinates.at(population[0] + rng.uniform(0.4, 1.0, (_CHILDREN, 1)) * difference)
        # Unordered values have no difference to add, so where two disagree one of them is taken.
        mutants = np.where(coordinates.ordered, shifted, context.best_points[rows[:, 0]])
        crossed = (rng.random(mutants.shape) < _CROSSOVER) & (difference != 0)
        return context.max_expected_improvement(context.eligible(np.where(crossed, mutants, context.best_points[0])))
