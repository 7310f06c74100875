"""Warm start: try what sibling studies ranked highly, and trust each as far as its ranking holds here."""

import bisect
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from autotune.search.context import SearchContext
from autotune.search.models.features import Features
from autotune.search.models.gaussian_process import GaussianProcess, merits, telling
from autotune.search.models.observations import Observations
from autotune.search.outcome import Guide
from autotune.search.techniques.technique import Technique
from search_spaces.neighbourhoods import mutate
from search_spaces.parameters import Choice, Real, Value
from search_spaces.scales import Scale

_LEADERS, _SHORTLIST = 24, 32


class WarmStart(Technique):
    name = "warm_start"
    share = 4.0

    def __init__(self, features: Features, guides: Sequence[Guide] = ()) -> None:
        super().__init__(features)
        siblings = (_Sibling(features, guide) for guide in guides)
        self.siblings = [sibling for sibling in siblings if sibling.informative]

    def opening(self, context: SearchContext) -> np.ndarray | None:
        """The best untried trial of one of the siblings, each in turn."""
        if not self.siblings:
            return None
        points = context.open(self.siblings[context.taken // 2 % len(self.siblings)].leaders)
        return points[0] if len(points) else None

    def propose(self, context: SearchContext) -> np.ndarray | None:
        sibling, rng = self._trusted(context), context.rng
        parents = np.vstack([sibling.leaders, context.leaders[:1].repeat(len(sibling.leaders) // 4, axis=0)])
        mutants = mutate(context.coordinates, parents.repeat(8, axis=0), rng, changes=1.5)
        points = context.open(np.vstack([sibling.leaders, mutants]))
        return context.most_promising(points[np.argsort(-sibling.model.predict(points)[0])[:_SHORTLIST]])

    def _trusted(self, context: SearchContext) -> "_Sibling":
        if len(self.siblings) == 1:
            return self.siblings[0]
        points, found = context.evidence
        expected = np.array([sibling.model.predict(points)[0] for sibling in self.siblings], dtype=float)
        expected -= expected.mean(axis=1, keepdims=True)
        correlation = expected @ found / (np.linalg.norm(expected, axis=1) * np.linalg.norm(found) + 1e-9)
        # The noise is a correlation's standard error.
        return self.siblings[np.argmax(correlation + context.rng.normal(0, len(found) ** -0.5, len(correlation)))]


class _Sibling:
    """Another study's trials, moved to the nearest points of this space. What does not carry over is left blank."""

    def __init__(self, features: Features, guide: Guide) -> None:
        self._features, coordinates = features, features.coordinates
        objectives = max((len(outcome.scores) for _, outcome in guide), default=0) or 1
        history = Observations(objectives, len(coordinates.names))
        for config, outcome in guide:
            if outcome.failed or len(outcome.scores) == objectives:
                named = zip(coordinates.names, coordinates.scales, strict=True)
                history.add(np.array([_nearest(scale, config.get(name)) for name, scale in named]), outcome)
        self._points, self._ranks = history.points, history.ranks(np.full(objectives, 1 / objectives))
        shared = ~np.isnan(self._points[:, coordinates.movable]).all(axis=1)
        order = np.argsort(self._ranks, kind="stable")
        self.leaders = self._points[order[(shared & (history.violations < np.inf))[order]][:_LEADERS]]
        self.informative = len(self.leaders) > 0

    @cached_property
    def model(self) -> GaussianProcess:
        rows = telling(self._ranks, np.random.default_rng(0))
        model = GaussianProcess(self._features)
        model.fit(self._points[rows], merits(self._ranks)[rows])
        return model


def _nearest(scale: Scale, value: Value | None) -> float:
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
