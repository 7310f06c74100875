"""The valid points that have not been proposed yet."""

import itertools
import random
from collections.abc import Iterator

import numpy as np

from search_spaces.coordinates import keys
from search_spaces.parameters import Config
from search_spaces.space import MAX_WALK_STEPS, Space, TooLarge

_DRAWS_BEFORE_USED_UP = 200


class Unexplored:
    def __init__(self, space: Space) -> None:
        self.coordinates = space.coordinates
        self._space = space
        self._taken: set[bytes] = set()
        self._walk = self._walk_while_listable()
        self._walked: list[Config] = []  # the last one found, which the walk is past even if nobody took it

    @property
    def taken(self) -> int:
        return len(self._taken)

    def take(self, point: np.ndarray) -> None:
        self._taken.update(keys(point[None]))

    def __contains__(self, point: np.ndarray) -> bool:
        """For a valid point."""
        return bool(self._untaken(point[None])[0])

    def among(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Those of any points that may be proposed, settled, each once and in the same order."""
        points = self.coordinates.settle(points, rng)
        points = points[list(dict(zip(keys(points), itertools.count())).values())]
        points = points[self._untaken(points)]
        return points[self.coordinates.valid(points)]

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """At most `count` random ones, and possibly none although some are left."""
        if (listed := self.coordinates.listed) is None:
            return self.among(self.coordinates.uniform(rng, count), rng)
        points = listed[rng.choice(len(listed), min(count, len(listed)), replace=False)]
        return points[self._untaken(points)]

    def any(self, rng: np.random.Generator) -> np.ndarray | None:
        """A random one, or None when the space is used up."""
        for count in (16, 1024):
            if len(points := self.sample(rng, count)):
                return points[0]
        # Few are left, or the constraints leave a sliver of the ranges.
        if (listed := self.coordinates.listed) is not None:
            points = listed[self._untaken(listed)]
            return rng.choice(points) if len(points) else None
        draws = random.Random(int(rng.integers(2**63)))
        drawn = (one for _ in range(_DRAWS_BEFORE_USED_UP) if (one := self._space.draw(draws)) is not None)
        for config in itertools.chain(self._walked, itertools.islice(drawn, 3), self._walk, drawn):
            if (point := self.coordinates.points([config])[0]) in self:
                self._walked = [config]
                return point
        return None

    def _untaken(self, points: np.ndarray) -> np.ndarray:
        return ~np.fromiter(map(self._taken.__contains__, keys(points)), bool, len(points))

    def _walk_while_listable(self) -> Iterator[Config]:
        try:
            yield from self._space.walk(MAX_WALK_STEPS)
        except TooLarge:
            return
