"""Extremely randomised trees, which follow the cliffs and thresholds that a Gaussian process smooths over."""

import numpy as np
import sklearn
from sklearn.tree import ExtraTreeRegressor

from autotune.search.context import SearchContext
from autotune.search.models.gaussian_process import expected_improvement
from autotune.search.techniques.technique import Technique

_TREES = 8
_LEAST_TRIALS = 16


class Forest(Technique):
    name = "forest"
    share = 2.0

    def propose(self, context: SearchContext) -> np.ndarray | None:
        if len(context.history) < _LEAST_TRIALS or not len(candidates := context.candidates):
            return None
        points, merits = context.evidence
        known, unknown = self.features(points), self.features(candidates)
        # One tree grown again and again, unchecked: a forest object spends ten times as long on its set-up.
        state = np.random.RandomState(context.rng.integers(2**32))
        tree = ExtraTreeRegressor(max_features=len(context.coordinates.movable), random_state=state)
        with sklearn.config_context(skip_parameter_validation=True):
            votes = np.array([tree.fit(known, merits, check_input=False).tree_.predict(unknown) for _ in range(_TREES)])
        return candidates[expected_improvement(votes.mean(axis=0) - merits.max(), votes.std(axis=0) + 1e-3).argmax()]
