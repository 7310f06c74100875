"""Bayesian optimisation with a forest as the surrogate, as in SMAC.

Its extremely randomised trees follow the cliffs and thresholds that a Gaussian process smooths over.
"""

import numpy as np
import sklearn
from sklearn.tree import ExtraTreeRegressor

from autotune.search.context import SearchContext
from autotune.search.models.gaussian_process import expected_improvement
from autotune.search.techniques.technique import Technique

_TREES = 8
_MIN_TRIALS = 16


class Forest(Technique):
    """Proposes the largest expected improvement, with the trees' spread as the standard deviation."""

    name = "forest"
    weight = 2.0

    def propose(self, context: SearchContext) -> np.ndarray | None:
        if len(context.observations) < _MIN_TRIALS or not len(context.candidates):
            return None
        points, targets = context.training_data
        train, test = self.features(points), self.features(context.candidates)
        # One tree grown again and again, unchecked: a forest object spends ten times as long on its set-up.
        state = np.random.RandomState(context.rng.integers(2**32))
        tree = ExtraTreeRegressor(max_features=len(context.coordinates.movable), random_state=state)
        with sklearn.config_context(skip_parameter_validation=True):
            by_tree = np.array([tree.fit(train, targets, check_input=False).tree_.predict(test) for _ in range(_TREES)])
        improvement = expected_improvement(by_tree.mean(axis=0) - targets.max(), by_tree.std(axis=0) + 1e-3)
        return context.candidates[improvement.argmax()]
