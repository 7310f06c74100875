"""Bayesian optimisation: the Gaussian process picks from the whole space."""

import numpy as np

from autotune.search.situation import Situation
from autotune.search.techniques.technique import Technique


class Gaussian(Technique):
    name = "gaussian_process"
    share = 16.0

    def propose(self, situation: Situation) -> np.ndarray | None:
        return situation.most_promising(situation.candidates)
