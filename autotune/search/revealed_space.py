"""The space of anyone's Optuna study, which shows itself only as trials ask for parameters."""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

from autotune.search.branches import Branches, Columns
from autotune.search.unexplored import Unexplored
from search_spaces.coordinates import keys
from search_spaces.parameters import MAX_SIZE, Choice, Integer, Parameter, Real
from search_spaces.scales import Scale
from search_spaces.space import Space

Distributions = Mapping[str, BaseDistribution]

_DRAWS = (16, 2**12, 2**16)  # in turn, until one is untaken
_TRIALS_OF_AN_EDIT = 3
_REDRAWN_VALUES = 32  # from which the values outside a range are replaced


class RevealedSpace(Unexplored):
    """Every parameter seen so far, each over the widest range that it has had.

    A parameter's range may depend on the values asked for before it. Where a trial has shown the range after some
    values, a point that has those values is kept within it.

    Attributes:
        distributions: The widest range of each parameter.
        narrowed: The narrower ranges that the last three or more trials had, and none before them. That is taken for an
            edit of the objective, so such a range is also expected after values that no trial has had.
    """

    def __init__(self, distributions: Distributions) -> None:
        super().__init__(Space({name: _parameter(distribution) for name, distribution in distributions.items()}))
        self.distributions = distributions
        self.narrowed: dict[str, BaseDistribution] = {}
        self._branches = Branches()
        # For each parameter: the numbers of trials that had each range, and the run of trials with the latest one.
        self._uses: dict[str, Counter[BaseDistribution]] = defaultdict(Counter)
        self._runs: dict[str, tuple[BaseDistribution, int]] = {}
        # For a column and those asked for before it: its range, by their values.
        self._ranges: dict[tuple[int, Columns], dict[bytes, BaseDistribution]] = defaultdict(dict)
        self._narrower: set[int] = set()  # the columns that have had less than their widest range
        self._fixed: dict[int, float] = {}

    def widened(self, shown: Iterable[Distributions]) -> Self:
        """Returns a new space that also holds the distributions `shown`, or this very one if they show nothing new."""
        widest = dict(self.distributions)
        for distributions in shown:
            for name, distribution in list(distributions.items()):
                if widest.setdefault(name, distribution) != distribution:
                    widest[name] = _hull(widest[name], distribution)
        return self if widest == self.distributions else type(self)(dict(sorted(widest.items())))

    def point(self, params: Mapping[str, Any]) -> np.ndarray | None:
        """Returns a trial's point, NaN where it did not ask. None if a value lies outside, as an enqueued one may."""
        config = {}
        for name, value in params.items():
            distribution, parameter = self.distributions.get(name), self.space.parameters.get(name)
            if distribution is None or parameter is None or not holds(distribution, value):
                return None
            if isinstance(parameter, Choice) and not parameter.ordered:
                value = int(distribution.to_internal_repr(value))
            if value not in parameter:
                return None
            config[name] = value
        return self.coordinates.points([config])[0]

    def params(self, point: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
        """Returns a point as Optuna's parameters."""
        params = {}
        for name, value in self.coordinates.config(point).items():
            parameter = self.space.parameters[name]
            is_choice = isinstance(parameter, Choice) and parameter.ordered
            params[name] = value if is_choice else self.distributions[name].to_external_repr(float(value))
        return params

    def finish(self, point: np.ndarray, distributions: Distributions) -> None:
        """Records a trial that has ended, with its distributions in the order in which it asked for them."""
        self.take(point)
        self._learn_ranges(point, distributions)
        if self._branches.finish(point):
            self._restart_walk()
        for name, distribution in distributions.items():
            latest, run = self._runs.get(name, (distribution, 0))
            run = run + 1 if latest == distribution else 1
            self._runs[name] = distribution, run
            self._uses[name][distribution] += 1
            self.narrowed.pop(name, None)
            if run == self._uses[name][distribution] >= _TRIALS_OF_AN_EDIT and distribution != self.distributions[name]:
                self.narrowed[name] = distribution

    def set_running(self, running: Iterable[Mapping[str, Any]]) -> None:
        """Replaces the parameters of the running trials."""
        points = (self.point(params) for params in running if params)
        self._branches.set_running(point for point in points if point is not None)

    @contextlib.contextmanager
    def completing(self, trial: FrozenTrial, wanted: Distributions) -> Iterator[None]:
        """Within it, every point has the values that `trial` has so far, and lies in the ranges that it wants next."""
        inside = {name: value for name, value in trial.params.items() if self.point({name: value}) is not None}
        point = self.point(inside)
        assert point is not None
        self._learn_ranges(point, {**trial.distributions, **wanted})
        self._fixed = {column: at for column, at in enumerate(point.tolist()) if not math.isnan(at)}
        try:
            yield
        finally:
            self._fixed = {}

    @property
    def used_up(self) -> bool:
        """Whether the space seen so far is finite, and all of it has been tried."""
        is_finite = bool(self.distributions) and self.space.size_bound < math.inf
        return is_finite and self.any(np.random.default_rng(0)) is None

    def among(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        points = self.coordinates.apply_conditions(points, rng).copy()
        points[:, list(self._fixed)] = list(self._fixed.values())
        for column, parameter, rows in self._outside_ranges(points):
            scale, widest = Scale(parameter), self.coordinates.scales[column]
            values = map(scale.value, scale.position_at(np.r_[0, 1, rng.random(_REDRAWN_VALUES)]))
            if positions := [widest.position(value) for value in values if value in widest.parameter]:
                points[rows, column] = rng.choice(positions, len(rows))
        return super().among(points, rng)

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if self._fixed or self._narrower:
            return self.among(self.coordinates.uniform(rng, count), rng)
        return super().sample(rng, count)

    def any(self, rng: np.random.Generator) -> np.ndarray | None:
        if self.coordinates.listed is not None or not (self._fixed or self._narrower):
            return super().any(rng)
        # A walk would be spent on points that no trial can have.
        return next((point for count in _DRAWS for point in self.sample(rng, count)), None)

    def _untaken(self, points: np.ndarray) -> np.ndarray:
        untaken = super()._untaken(points) & ~self._branches.repeats(points)
        untaken &= (points[:, list(self._fixed)] == list(self._fixed.values())).all(axis=1)
        for _, _, rows in self._outside_ranges(points):
            untaken[rows] = False
        return untaken

    def _learn_ranges(self, point: np.ndarray, distributions: Distributions) -> None:
        before: Columns = ()
        for name, distribution in distributions.items():
            column, key = self.coordinates.names.index(name), keys(point[None, before])[0]
            earlier = self._ranges[column, before].setdefault(key, distribution)
            if earlier != distribution:  # the objective was edited, presumably wherever it had that range
                for (other, _), ranges in self._ranges.items():
                    if other == column:
                        ranges.update({values: distribution for values, each in ranges.items() if each == earlier})
            if distribution != self.distributions[name]:
                self._narrower.add(column)
            if not np.isnan(point[column]):
                before = tuple(sorted((*before, column)))

    def _outside_ranges(self, points: np.ndarray) -> Iterator[tuple[int, Parameter, np.ndarray]]:
        """Yields a column, a range and the rows that should lie in it and do not, in the order in which trials ask."""
        for column, before in sorted(self._ranges, key=lambda asked: len(asked[1])):
            if column not in self._narrower:
                continue
            ranges, scale = self._ranges[column, before], self.coordinates.scales[column]
            usual = self.narrowed.get(self.coordinates.names[column])
            rows_by_range = defaultdict(list)
            for row, values in enumerate(keys(points[:, before])):
                if distribution := ranges.get(values, usual):
                    rows_by_range[distribution].append(row)
            for distribution, rows in rows_by_range.items():
                parameter, positions = _parameter(distribution), points[rows, column]
                outside = [at for at in set(positions.tolist()) if scale.value(at) not in parameter]
                if outside:
                    yield column, parameter, np.array(rows)[np.isin(positions, outside)]


def holds(distribution: BaseDistribution, value: Any) -> bool:
    """Returns whether `value` is one of the distribution's."""
    try:
        return distribution._contains(distribution.to_internal_repr(value))
    except ValueError:
        return False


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
    if isinstance(first, CategoricalDistribution) or type(first) is not type(second) or first.log != second.log:
        return second
    low, high = min(first.low, second.low), max(first.high, second.high)
    if isinstance(first, IntDistribution):
        step = int(np.gcd.reduce([first.step, second.step, first.low - second.low]))
        return IntDistribution(low, high, first.log, step)
    if first.step and first.step == second.step:
        steps_apart = (first.low - second.low) / first.step
        if abs(steps_apart - round(steps_apart)) < 1e-9:  # both lie on one grid
            return FloatDistribution(low, high, first.log, first.step)
    return FloatDistribution(low, high, first.log)
