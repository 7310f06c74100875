"""A study's own space, as Optuna's distributions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from autotune.search.unexplored import Unexplored
from search_spaces.parameters import MAX_SIZE, Choice, Integer, Parameter, Real
from search_spaces.space import Space


class DeclaredSpace(Unexplored):
    """A space that is known before the first trial.

    Every Optuna trial has every parameter, inactive or not, since most samplers model only what all trials share.
    Where Optuna has no distribution over a parameter's values, it searches their rank, counted from 1.
    """

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        by_value = {name: _by_value(parameter) for name, parameter in space.parameters.items()}
        self._ranked = {name for name, distribution in by_value.items() if distribution is None}
        self.distributions = {name: by_value[name] or _by_rank(each) for name, each in space.parameters.items()}

    def point(self, params: Mapping[str, Any]) -> np.ndarray | None:
        """Returns the point of an Optuna trial's parameters, valid or not. None if a value lies outside its range."""
        config = {}
        for name, parameter in self.space.parameters.items():
            value = params[name]
            if name in self._ranked:
                value = parameter.values[int(value) - 1] if 1 <= value <= parameter.size else None
            if value not in parameter:
                return None
            config[name] = value
        return self.coordinates.points([self.space.active(config)])[0]

    def params(self, point: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
        """Returns a point as Optuna's parameters. An inactive one gets a random value, so a model finds it idle."""
        if np.isnan(point).any():
            point = np.where(np.isnan(point), self.coordinates.uniform(rng, 1)[0], point)
        placed = zip(self.space.scales.items(), point.tolist(), strict=True)
        return {name: int(at) + 1 if name in self._ranked else scale.value(at) for (name, scale), at in placed}


def _by_value(parameter: Parameter) -> BaseDistribution | None:
    if isinstance(parameter, Real) and parameter.step is None:
        return FloatDistribution(parameter.low, parameter.high, parameter.log)
    if isinstance(parameter, Integer) and not (parameter.log and parameter.step > 1):
        is_exact = max(abs(parameter.low), abs(parameter.high)) < MAX_SIZE  # Optuna holds a value in a float
        return IntDistribution(parameter.low, parameter.values[-1], parameter.log, parameter.step) if is_exact else None
    if isinstance(parameter, Choice) and (not parameter.ordered or parameter.size == 1):
        are_distinct = len(set(parameter.values)) == parameter.size  # Optuna takes True for 1
        return CategoricalDistribution(parameter.values) if are_distinct else None
    return None


def _by_rank(parameter: Parameter) -> BaseDistribution:
    if isinstance(parameter, Choice) and not parameter.ordered:
        return CategoricalDistribution(range(1, parameter.size + 1))
    return IntDistribution(1, int(parameter.size), log=isinstance(parameter, Integer | Real) and parameter.log)
