"""A space as arrays, so that a search can weigh a thousand configurations at once.

A *point* is a row with one position (see `scales`) per parameter, and NaN where the parameter is inactive.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from search_spaces.expression import Expression
from search_spaces.parameters import Config, Value

if TYPE_CHECKING:
    from search_spaces.space import Space

MAX_LISTED = 4096  # a space that may be larger is sampled, unless it comes as a list


class Coordinates:
    def __init__(self, space: "Space") -> None:
        self.space = space
        self.names = list(space.parameters)
        self.scales = list(space.scales.values())
        self.sizes = np.array([scale.parameter.size for scale in self.scales], dtype=float)
        self.ordered = np.array([scale.ordered for scale in self.scales], dtype=bool)
        self.movable: list[int] = np.flatnonzero(self.sizes > 1).tolist()
        self._conditions = [
            (self.names.index(name), self._test(space.conditions[name], unanswered=False))
            for name in space.order
            if name in space.conditions
        ]
        self._constraints = [self._test(constraint, unanswered=True) for constraint in space.constraints]
        self.listed = self.points(space.walk()) if space.points is not None or space.size_bound <= MAX_LISTED else None
        self._listed_keys = set() if self.listed is None else set(keys(self.listed))

    def points(self, configs: Iterable[Config]) -> np.ndarray:
        configs = list(configs)
        points = np.empty((len(configs), len(self.names)))
        for column, (name, scale) in enumerate(zip(self.names, self.scales, strict=True)):
            position: Callable[[Value], float] = scale.position
            if len(configs) > 1:  # the cache costs more than one look-up
                position = functools.lru_cache(maxsize=None, typed=True)(position)
            points[:, column] = [position(config[name]) if name in config else np.nan for config in configs]
        return points

    def config(self, point: np.ndarray) -> dict[str, Value]:
        columns = zip(self.names, self.scales, point.tolist(), strict=True)
        return {name: scale.value(position) for name, scale, position in columns if not math.isnan(position)}

    def fractions(self, points: np.ndarray) -> np.ndarray:
        """Where each position lies between its parameter's ends, from 0 to 1."""
        fractions = np.empty_like(points)
        for column, scale in enumerate(self.scales):
            fractions[..., column] = scale.fraction(points[..., column])
        return fractions

    def at(self, fractions: np.ndarray) -> np.ndarray:
        """The reverse of `fractions`, to the nearest positions."""
        points = np.empty_like(fractions)
        for column, scale in enumerate(self.scales):
            points[..., column] = scale.position_at(fractions[..., column])
        return points

    def uniform(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Random points with every parameter set, valid or not."""
        return self.at(rng.random((count, len(self.names))))

    def settle(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """`points` with their inactive parameters blank, and a random value in any blank one that is active."""
        if (blank := np.isnan(points)).any() or self._conditions:
            points = np.where(blank, self.uniform(rng, len(points)), points)
        for column, holds in self._conditions:
            points[~holds(points), column] = np.nan
        return points

    def valid(self, points: np.ndarray) -> np.ndarray:
        """Which of some settled points are in the space."""
        if self.listed is not None:
            return np.fromiter(map(self._listed_keys.__contains__, keys(points)), bool, len(points))
        valid = np.ones(len(points), dtype=bool)
        for holds in self._constraints:
            valid[valid] = holds(points[valid])
        return valid

    def _test(self, expression: Expression, unanswered: bool) -> Callable[[np.ndarray], np.ndarray]:
        """`unanswered` is the result where the expression needs an inactive parameter."""
        names = sorted(expression.names)
        columns = [self.names.index(name) for name in names]

        @functools.lru_cache(maxsize=2**14)
        def holds(key: bytes) -> bool:
            named = zip(names, columns, np.frombuffer(key).tolist(), strict=True)
            values = {name: self.scales[column].value(at) for name, column, at in named if not math.isnan(at)}
            try:
                return expression.holds(values)
            except KeyError:
                return unanswered

        return lambda points: np.fromiter(map(holds, keys(points[:, columns])), bool, len(points))


def keys(points: np.ndarray) -> list[bytes]:
    """One hashable key per row, equal for equal rows."""
    if not points.shape[1]:
        return [b""] * len(points)
    rows = np.ascontiguousarray(points + 0.0)  # the sum turns -0.0 into 0.0
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel().tolist()
