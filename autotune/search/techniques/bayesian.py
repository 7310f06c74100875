"""Bayesian optimisation with a Gaussian process and expected improvement, under either of two models."""

import numpy as np

from autotune.search.context import SearchContext
from autotune.search.models.features import Features
from autotune.search.models.surrogate import Surrogate
from autotune.search.techniques.technique import Technique
from search_spaces.neighbourhoods import jitter, mutate, one_change

_STARTS = 3  # of the local search


class BayesianOptimisation(Technique):
    """Proposes the largest expected improvement under the shared model, which learns how rugged each parameter is."""

    name = "gaussian_process"
    weight = 12.0

    def propose(self, context: SearchContext) -> np.ndarray | None:
        return _maximise_acquisition(context, context.surrogate)


class SmoothOptimisation(Technique):
    """Proposes the largest expected improvement under a model that takes every ordered parameter to be smooth."""

    name = "smooth_process"
    weight = 4.0

    def __init__(self, features: Features) -> None:
        super().__init__(features)
        self._surrogate = Surrogate.smooth(features.coordinates)

    def propose(self, context: SearchContext) -> np.ndarray | None:
        return _maximise_acquisition(context, self._surrogate)


def _maximise_acquisition(context: SearchContext, surrogate: Surrogate) -> np.ndarray | None:
    """Weighs points around the best trials and from anywhere, then every change of one parameter in the best few."""
    coordinates, rng = context.coordinates, context.rng
    near = [one_change(coordinates, point, rng) for point in context.best_points[:3]]
    near.append(mutate(coordinates, context.best_points[:2].repeat(64, axis=0), rng, changes=2.5))
    if (coordinates.sizes[coordinates.ordered] > 32).any():
        near.append(jitter(coordinates, context.best_points[:4].repeat(64, axis=0), rng))
    points = np.vstack([context.eligible(np.vstack(near)), context.sample(256)])
    if not len(points):
        return None
    starts = points[np.argsort(-context.acquisition(points, surrogate))[:_STARTS]]
    neighbours = context.eligible(np.vstack([one_change(coordinates, point, rng) for point in starts]))
    points = np.vstack([starts[0], neighbours])
    return points[context.acquisition(points, surrogate).argmax()]
