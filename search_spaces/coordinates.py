"""A space as arrays, so that a search can weigh a thousand configurations at once.

A *point* is a row with one position (see `scales`) per parameter, and NaN where the parameter is inactive.
"""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set

import numpy as np

from search_spaces.expression import Expression
from search_spaces.parameters import Config, Value
from search_spaces.scales import Scale


class Coordinates:
    """Converts between configurations and points, and tests many points at once. `Space.coordinates` makes it.

    Args:
        scales: Each parameter's scale, by name. Their order is that of the columns.
        conditions: When a parameter is active, by name, each after the parameters that it names.
        constraints: What a valid configuration meets.
        listed: Every valid configuration, or None where there are too many.

    Attributes:
        names: The parameter of each column.
        sizes: How many values each has; infinite for a continuous one.
        ordered: Whether each one's values have an order.
        movable: The columns with more than one value.
        listed: Every valid point, or None.
    """

    def __init__(
        self,
        scales: Mapping[str, Scale],
        conditions: Mapping[str, Expression],
        constraints: Sequence[Expression],
        listed: Iterable[Config] | None,
    ) -> None:
        self.names, self.scales = list(scales), list(scales.values())
        self.sizes = np.array([scale.parameter.size for scale in self.scales], dtype=float)
        self.ordered = np.array([scale.ordered for scale in self.scales], dtype=bool)
        self.movable: list[int] = np.flatnonzero(self.sizes > 1).tolist()
        self._conditions = {self.names.index(name): self._vectorized(when, False) for name, when in conditions.items()}
        self._constraints = [self._vectorized(constraint, True) for constraint in constraints]
        self.listed = None if listed is None else self.points(listed)
        self._listed_keys = set() if self.listed is None else set(keys(self.listed))

    def points(self, configs: Iterable[Config]) -> np.ndarray:
        """Returns a point for each configuration. Their values must lie in their parameters' ranges."""
        configs = list(configs)
        points = np.empty((len(configs), len(self.names)))
        for column, (name, scale) in enumerate(zip(self.names, self.scales, strict=True)):
            position: Callable[[Value], float] = scale.position
            if len(configs) > 1:  # the cache costs more than one look-up
                position = functools.lru_cache(maxsize=None, typed=True)(position)
            points[:, column] = [position(config[name]) if name in config else np.nan for config in configs]
        return points

    def config(self, point: np.ndarray) -> dict[str, Value]:
        """Returns the configuration of one point."""
        columns = zip(self.names, self.scales, point.tolist(), strict=True)
        return {name: scale.value(position) for name, scale, position in columns if not math.isnan(position)}

    def fractions(self, points: np.ndarray) -> np.ndarray:
        """Returns where each position lies between its parameter's ends, from 0 to 1."""
        fractions = np.empty_like(points)
        for column, scale in enumerate(self.scales):
            fractions[..., column] = scale.fraction(points[..., column])
        return fractions

    def at(self, fractions: np.ndarray) -> np.ndarray:
        """Returns the points nearest to some fractions: the reverse of `fractions`."""
        points = np.empty_like(fractions)
        for column, scale in enumerate(self.scales):
            points[..., column] = scale.position_at(fractions[..., column])
        return points

    def uniform(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws `count` points with every parameter set, whether they are valid or not."""
        return self.at(rng.random((count, len(self.names))))

    def apply_conditions(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Returns `points` with NaN in the inactive parameters, and a random value in any active one that was NaN."""
        blank = np.isnan(points)
        if blank.any() or self._conditions:
            points = np.where(blank, self.uniform(rng, len(points)), points)
        for column, holds in self._conditions.items():
            points[~holds(points), column] = np.nan
        return points

    def valid(self, points: np.ndarray) -> np.ndarray:
        """Returns, for each point that has been through `apply_conditions`, whether it is in the space."""
        if self.listed is not None:
            return is_in(points, self._listed_keys)
        valid = np.ones(len(points), dtype=bool)
        for holds in self._constraints:
            valid[valid] = holds(points[valid])
        return valid

    def _vectorized(self, expression: Expression, if_inactive: bool) -> Callable[[np.ndarray], np.ndarray]:
        """Makes an expression a test of many points. It gives `if_inactive` where it needs an inactive parameter."""
        names = sorted(expression.names)
        columns = [self.names.index(name) for name in names]

        @functools.lru_cache(maxsize=2**14)
        def holds(key: bytes) -> bool:
            named = zip(names, columns, np.frombuffer(key).tolist(), strict=True)
            values = {name: self.scales[column].value(at) for name, column, at in named if not math.isnan(at)}
            try:
                return expression.holds(values)
            except KeyError:
                return if_inactive

        return lambda points: np.fromiter(map(holds, keys(points[:, columns])), bool, len(points))


def keys(points: np.ndarray) -> list[bytes]:
    """Returns one hashable key for each row, equal for equal rows."""
    if not points.shape[1]:
        return [b""] * len(points)
    rows = np.ascontiguousarray(points + 0.0)  # the sum turns -0.0 into 0.0
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel().tolist()


def is_in(points: np.ndarray, known: Set[bytes]) -> np.ndarray:
    """Returns, for each row, whether its key is among those `known`."""
    return np.fromiter(map(known.__contains__, keys(points)), bool, len(points))
