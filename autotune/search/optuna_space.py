"""The space of an Optuna study, which shows itself only as trials ask for parameters."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

from search_spaces.parameters import MAX_SIZE, Choice, Integer, Parameter, Real
from search_spaces.space import Space


class OptunaSpace:
    """Every parameter seen so far, each over the widest range that it has had."""

    def __init__(self, distributions: Mapping[str, BaseDistribution]) -> None:
        self.distributions = distributions
        self.space = Space({name: _parameter(distribution) for name, distribution in distributions.items()})

    def widened(self, trials: Iterable[FrozenTrial]) -> "OptunaSpace":
        """Returns a space that also holds the distributions of `trials`: this very one, if they show nothing new."""
        distributions = dict(self.distributions)
        for trial in trials:
            for name, distribution in list(trial.distributions.items()):
                if distributions.setdefault(name, distribution) != distribution:
                    distributions[name] = _hull(distributions[name], distribution)
        return self if distributions == self.distributions else OptunaSpace(dict(sorted(distributions.items())))

    def point(self, params: Mapping[str, Any]) -> np.ndarray | None:
        """Returns a trial's point, NaN where it did not ask. None if a value lies outside, as an enqueued one may."""
        config = {}
        for name, value in params.items():
            distribution, parameter = self.distributions.get(name), self.space.parameters.get(name)
            if distribution is None or parameter is None:
                return None
            if isinstance(parameter, Choice) and not parameter.ordered:
                value = int(distribution.to_internal_repr(value))
            if value not in parameter:
                return None
            config[name] = value
        return self.space.coordinates.points([config])[0]

    def params(self, point: np.ndarray) -> dict[str, Any]:
        """Returns a point as Optuna's parameters."""
        params = {}
        for name, value in self.space.coordinates.config(point).items():
            parameter = self.space.parameters[name]
            is_choice = isinstance(parameter, Choice) and parameter.ordered
            params[name] = value if is_choice else self.distributions[name].to_external_repr(float(value))
        return params


def _parameter(distribution: BaseDistribution) -> Parameter:
    if isinstance(distribution, CategoricalDistribution):
        choices: Any = distribution.choices
        if all(type(choice) in (int, float) for choice in choices):
            with contextlib.suppress(ValueError):  # one is listed twice, or is not finite
                return Choice(sorted(choices), ordered=True)
        # By index, since Optuna allows None and any object.
        return Choice(sorted({int(distribution.to_internal_repr(choice)) for choice in choices}))
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    low, high, step, log = distribution.low, distribution.high, distribution.step, distribution.log
    if step is not None and max(abs(low), abs(high), (high - low) / step) >= MAX_SIZE:
        return Real(low, high, log=log)
    if isinstance(distribution, IntDistribution):
        return Integer(distribution.low, distribution.high, distribution.step, log)
    return Real(low, high, step, log)


def _hull(first: Any, second: Any) -> BaseDistribution:
    """Returns a distribution that holds both. Optuna itself refuses another kind, scale or choices under one name."""
    if isinstance(first, CategoricalDistribution) or type(first) is not type(second):
        return first
    low, high = min(first.low, second.low), max(first.high, second.high)
    if isinstance(first, IntDistribution):
        step = int(np.gcd.reduce([first.step, second.step, first.low - second.low]))
        return IntDistribution(low, high, first.log, step)
    if first.step and first.step == second.step:
        steps_apart = (first.low - second.low) / first.step
        if abs(steps_apart - round(steps_apart)) < 1e-9:  # both lie on one grid
            return FloatDistribution(low, high, first.log, first.step)
    return FloatDistribution(low, high, first.log)
