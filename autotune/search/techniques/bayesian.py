"""Bayesian optimisation: the Gaussian process picks from the whole space."""

import numpy as np

from autotune.search.context import SearchContext
from autotune.search.techniques.technique import Technique


class Gaussian(Technique):
    name = "gaussian_process"
    share = 16.0

    def propose(self, context: SearchContext) -> np.ndarray | None:
        return context.most_promising(context.candidates)
