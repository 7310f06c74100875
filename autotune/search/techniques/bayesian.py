"""Bayesian optimisation with a Gaussian process and expected improvement."""

import numpy as np

from autotune.search.context import SearchContext
from autotune.search.techniques.technique import Technique


class BayesianOptimisation(Technique):
    """Proposes the largest expected improvement among candidates from the whole space."""

    name = "gaussian_process"
    weight = 16.0

    def propose(self, context: SearchContext) -> np.ndarray | None:
        return context.max_expected_improvement(context.candidates)
