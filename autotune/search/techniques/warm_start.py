"""Warm start: try what sibling studies ranked highly, and trust each as far as its ranking holds here."""

import bisect
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from autotune.search.context import SearchContext
from autotune.search.models.features import Features
from autotune.search.models.gaussian_process import GaussianProcess
from autotune.search.models.observations import Observations, normal_scores, training_rows
from autotune.search.outcome import Guide
from autotune.search.techniques.technique import Technique
from search_spaces.neighbourhoods import mutate
from search_spaces.parameters import Choice, Real, Value
from search_spaces.scales import Scale

_BEST_POINTS, _SHORTLIST = 24, 32


class WarmStart(Technique):
    """Proposes near the best trials of a sibling study. `guides` holds the trials of each sibling."""

    name = "warm_start"
    weight = 4.0

    def __init__(self, features: Features, guides: Sequence[Guide] = ()) -> None:
        super().__init__(features)
        siblings = (_Sibling(features, guide) for guide in guides)
        self.siblings = [sibling for sibling in siblings if len(sibling.best_points)]

    def propose_initial(self, context: SearchContext) -> np.ndarray | None:
        """Returns the best untried trial of one of the siblings, each in turn, for the initial design. Or None."""
        if not self.siblings:
            return None
        points = context.eligible(self.siblings[context.taken // 2 % len(self.siblings)].best_points)
        return points[0] if len(points) else None

    def propose(self, context: SearchContext) -> np.ndarray | None:
        sibling, rng = self._most_similar(context), context.rng
        parents = np.vstack(
            [sibling.best_points, context.best_points[:1].repeat(len(sibling.best_points) // 4, axis=0)]
        )
        mutants = mutate(context.coordinates, parents.repeat(8, axis=0), rng, changes=1.5)
        points = context.eligible(np.vstack([sibling.best_points, mutants]))
        predicted = sibling.model.mean(points)
        return context.most_promising(points[np.argsort(-predicted)[:_SHORTLIST]])

    def _most_similar(self, context: SearchContext) -> "_Sibling":
        """Picks a sibling by how well its model's predictions correlate with the results here."""
        if len(self.siblings) == 1:
            return self.siblings[0]
        points, targets = context.training_data(context.surrogate)
        predicted = np.array([sibling.model.mean(points) for sibling in self.siblings], dtype=float)
        predicted -= predicted.mean(axis=1, keepdims=True)
        correlation = predicted @ targets / (np.linalg.norm(predicted, axis=1) * np.linalg.norm(targets) + 1e-9)
        # Thompson sampling: the noise is a correlation's standard error.
        return self.siblings[np.argmax(correlation + context.rng.normal(0, len(targets) ** -0.5, len(correlation)))]


class _Sibling:
    """Another study's trials, moved to the nearest points of this space. What does not carry over is left blank."""

    def __init__(self, features: Features, guide: Guide) -> None:
        self._features, coordinates = features, features.coordinates
        objectives = max((len(outcome.scores) for _, outcome in guide), default=0) or 1
        observations = Observations(objectives, len(coordinates.names))
        for config, outcome in guide:
            if outcome.failed or len(outcome.scores) == objectives:
                named = zip(coordinates.names, coordinates.scales, strict=True)
                observations.add(np.array([_nearest(scale, config.get(name)) for name, scale in named]), outcome)
        self._points, self._ranks = observations.points, observations.ranks(np.full(objectives, 1 / objectives))
        usable = ~np.isnan(self._points[:, coordinates.movable]).all(axis=1) & (observations.violations < np.inf)
        order = np.argsort(self._ranks, kind="stable")
        self.best_points = self._points[order[usable[order]][:_BEST_POINTS]]

    @cached_property
    def model(self) -> GaussianProcess:
        """A Gaussian process fitted to the sibling's ranking."""
        rows = training_rows(self._ranks, np.random.default_rng(0))
        model = GaussianProcess(self._features)
        model.fit(self._points[rows], normal_scores(self._ranks)[rows])
        return model


def _nearest(scale: Scale, value: Value | None) -> float:
    """Returns the position nearest to another study's value, or NaN where nearness has no meaning."""
    parameter = scale.parameter
    if value in parameter:
        return scale.position(value)
    if value is None or isinstance(value, str | bool) or not scale.ordered:
        return math.nan
    if isinstance(parameter, Real) and scale.continuous:
        return min(max(value, parameter.low), parameter.high)
    values: Sequence = parameter.values
    if isinstance(parameter, Choice):
        positions = [at for at, other in enumerate(values) if not isinstance(other, str)]
    else:
        above = bisect.bisect(values, value)
        positions = [max(above - 1, 0), min(above, len(values) - 1)]
    return min(positions, key=lambda at: abs(values[at] - value), default=math.nan)
