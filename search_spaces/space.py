"""Parameters together: which are active, which combinations are valid, and how to reach them."""

import graphlib
import itertools
import math
import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from search_spaces.coordinates import Coordinates
from search_spaces.expression import Expression
from search_spaces.parameters import Config, Parameter, Value, value_key
from search_spaces.scales import Scale

MAX_WALK_STEPS = 300_000  # values tried while listing a space; past it, the space counts as too large to list
MAX_LISTED = 4096  # a space that may be larger is sampled, unless it comes as a list
_REJECTION_DRAWS = 20  # of rejection sampling, before a draw is repaired
_REPAIR_STEPS = 60  # per parameter
_DRAWS_BEFORE_EMPTY = 200


def config_key(config: Config) -> Hashable:
    """Returns a key that is equal for equal configurations, whatever the order of their names."""
    return frozenset((name, value_key(value)) for name, value in config.items())


class TooLarge(Exception):
    """The space cannot be listed within the steps allowed."""


class Space:
    """The valid configurations of some parameters. A configuration holds its active parameters and no others.

    Args:
        parameters: The range of each parameter, by name.
        conditions: For some parameters, the expression under which they are active.
        constraints: Expressions that a valid configuration meets. One that needs an inactive parameter counts as met.
        points: If given, only these can be valid, and only those of them that the rest allows.
        equivalents: Is given a configuration, and returns the others that would be the very same run.

    Attributes:
        points: The valid ones among the points given, or None if none were given.

    Raises:
        ValueError: An expression is faulty or names no parameter, or the conditions go in a circle.
    """

    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        conditions: Mapping[str, str] | None = None,
        constraints: Sequence[str] = (),
        points: Sequence[Config] | None = None,
        equivalents: Callable[[Config], Iterable[Config]] | None = None,
    ) -> None:
        self.parameters, self._equivalents = dict(parameters), equivalents
        self.conditions = {name: Expression(text) for name, text in (conditions or {}).items()}
        self.constraints = [Expression(text) for text in constraints]
        known = f"the parameters are {', '.join(self.parameters) or 'none'}"
        if unknown := self.conditions.keys() - self.parameters.keys():
            raise ValueError(f"{min(unknown)} has a condition but is not a parameter; {known}")
        for expression in (*self.conditions.values(), *self.constraints):
            if unknown := set(expression.names) - self.parameters.keys():
                raise ValueError(f"{expression.text!r} names {min(unknown)}, which is not a parameter; {known}")
        self.order = self._order()  # each parameter after those that its condition names
        self._conditions_in_order = {name: self.conditions[name] for name in self.order if name in self.conditions}
        self.scales = {name: Scale(parameter) for name, parameter in self.parameters.items()}
        distinct = {config_key(point): point for point in map(self.active, points or ())}
        self._valid_points = {key: point for key, point in distinct.items() if self._allows(point)}
        self.points = None if points is None else list(self._valid_points.values())

    def active(self, config: Config) -> dict[str, Value]:
        """Returns `config` without its inactive parameters."""
        kept = dict(config)
        for name in self._conditions_in_order:
            if name in kept and not self._is_active(name, kept):
                del kept[name]
        return kept

    def never_active(self) -> list[str]:
        """Returns the parameters whose conditions fail on the pinned values alone."""
        pinned = {name: scale.value(0) for name, scale in self.scales.items() if scale.parameter.size == 1}
        config = self.active(pinned)
        never: list[str] = []
        for name, condition in self._conditions_in_order.items():
            if condition.names <= {*config, *never} and not self._is_active(name, config):
                never.append(name)
        return never

    def equivalents(self, config: Config) -> list[dict[str, Value]]:
        """Returns the valid configurations that would be the same run as `config`.

        One that holds an inactive parameter is left out: here that parameter would take its default, in another run.
        """
        others = self._equivalents(config) if self._equivalents else ()
        return [dict(other) for other in others if other in self and self.active(other) == other]

    def violation(self, config: Config) -> float:
        """Returns 0 where the constraints are met, and more the further off they are."""
        return sum(each.violation(config) for each in self.constraints if each.names <= config.keys())

    def __contains__(self, config: Config) -> bool:
        """Returns whether `config`, less its inactive parameters, is valid."""
        config = self.active(config)
        return self._allows(config) if self.points is None else config_key(config) in self._valid_points

    @cached_property
    def coordinates(self) -> Coordinates:
        """This space as arrays."""
        listable = self.points is not None or self.size_bound <= MAX_LISTED
        return Coordinates(self.scales, self._conditions_in_order, self.constraints, self.walk() if listable else None)

    @property
    def size_bound(self) -> int | float:
        """An upper bound on the number of valid configurations. It may be infinite."""
        if self.points is not None:
            return len(self.points)
        sizes = [parameter.size for parameter in self.parameters.values()]
        return math.inf if math.inf in sizes else math.prod(sizes)

    @cached_property
    def size(self) -> int | float:
        """The number of different runs. For a space too large to list it is an upper bound, which may be infinite."""
        never = self.never_active()
        sizes = [parameter.size for name, parameter in self.parameters.items() if name not in never]
        bound = math.inf if math.inf in sizes else math.prod(sizes)
        if self.points is None and bound > MAX_LISTED:
            return bound
        runs: set[Hashable] = set()
        for config in self.walk():
            if runs.isdisjoint(map(config_key, self.equivalents(config))):
                runs.add(config_key(config))
        return len(runs)

    def walk(self, steps: float = math.inf) -> Iterator[dict[str, Value]]:
        """Yields every valid configuration once, by depth-first search with backtracking.

        Raises:
            TooLarge: It has tried `steps` values, or has met a continuous range.
        """
        if self.points is not None:
            yield from self.points
            return
        # A constraint is due at the depth where its last parameter is set. Checking it there skips whole branches.
        due: list[list[Expression]] = [[] for _ in range(len(self.order) + 1)]
        for constraint in self.constraints:
            due[max((self.order.index(name) + 1 for name in constraint.names), default=0)].append(constraint)
        tried = itertools.count()
        config: dict[str, Value] = {}

        def extend(depth: int) -> Iterator[dict[str, Value]]:
            if not all(each.holds(config) for each in due[depth] if each.names <= config.keys()):
                return
            if depth == len(self.order):
                yield {name: config[name] for name in self.parameters if name in config}
                return
            name = self.order[depth]
            if not self._is_active(name, config):
                yield from extend(depth + 1)
            elif self.parameters[name].size == math.inf:
                raise TooLarge
            else:
                for value in self.parameters[name].values:
                    if next(tried) >= steps:
                        raise TooLarge
                    config[name] = value
                    yield from extend(depth + 1)
                del config[name]

        yield from extend(0)

    def draw(self, rng: random.Random) -> dict[str, Value] | None:
        """Returns a random valid configuration, or None where this try found none."""
        if self.points is not None:
            return dict(rng.choice(self.points)) if self.points else None
        for _ in range(_REJECTION_DRAWS):
            whole = {name: scale.value(scale.position_at(rng.random())) for name, scale in self.scales.items()}
            config = self.active(whole)
            violation = self.violation(config)
            if not violation:
                return config
        # Valid points are rare, so repair the last one by stochastic hill climbing on its violation.
        movable = [name for name, scale in self.scales.items() if scale.parameter.size > 1]
        for _ in range(_REPAIR_STEPS * len(movable)):
            moved = dict(whole)
            for name in rng.choices(movable, k=rng.choice((1, 1, 2))):
                moved[name] = self.scales[name].near(moved[name], rng)
            config = self.active(moved)
            after = self.violation(config)
            if after <= violation:
                whole, violation = moved, after
                if not violation:
                    return config
        return None

    def is_empty(self) -> bool:
        """Returns whether nothing is valid. For a space too large to list: whether a long search finds nothing."""
        rng = random.Random(0)
        if self.draw(rng) is not None:
            return False
        try:
            return next(self.walk(MAX_WALK_STEPS), None) is None
        except TooLarge:
            return all(self.draw(rng) is None for _ in range(_DRAWS_BEFORE_EMPTY))

    def _is_active(self, name: str, config: Config) -> bool:
        try:
            return name not in self.conditions or self.conditions[name].holds(config)
        except KeyError:  # it hangs on a parameter that is itself inactive
            return False

    def _allows(self, config: Config) -> bool:
        return (
            all(name in self.parameters and value in self.parameters[name] for name, value in config.items())
            and not any(name not in config and self._is_active(name, config) for name in self.parameters)
            and not self.violation(config)
        )

    def _order(self) -> list[str]:
        needs = {name: sorted(condition.names) for name, condition in self.conditions.items()}
        try:
            return list(graphlib.TopologicalSorter(dict.fromkeys(self.parameters, ()) | needs).static_order())
        except graphlib.CycleError as cycle:
            raise ValueError(f"the conditions go in a circle ({' → '.join(cycle.args[1])}); remove one") from None
