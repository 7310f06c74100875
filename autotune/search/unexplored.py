"""The valid points that have not been proposed yet."""

import contextlib
import itertools
import random
from collections.abc import Iterator

import numpy as np

from search_spaces.coordinates import is_in, keys
from search_spaces.parameters import Config
from search_spaces.space import MAX_WALK_STEPS, Space, TooLarge

_DRAWS_BEFORE_USED_UP = 200


class Unexplored:
    """The points of `space` less those that have been taken. It keeps any sampler from repeating itself."""

    def __init__(self, space: Space) -> None:
        self.space, self.coordinates = space, space.coordinates
        self._taken: set[bytes] = set()
        self._walk = self._walk_while_listable()
        self._walked: list[Config] = []  # the last one found, which the walk is past even if nobody took it

    @property
    def taken(self) -> int:
        """How many distinct points have been taken."""
        return len(self._taken)

    def take(self, point: np.ndarray) -> None:
        """Keeps `point` from being proposed again."""
        self._taken.update(keys(point[None]))

    def __contains__(self, point: np.ndarray) -> bool:
        """Returns whether a point, which must be valid, has not been taken."""
        return bool(self._untaken(point[None])[0])

    def among(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Applies the conditions to any `points`, and returns the valid and untaken ones, each once and in order."""
        points = self.coordinates.apply_conditions(points, rng)
        row_by_key = {key: row for row, key in enumerate(keys(points))}
        points = points[list(row_by_key.values())]
        points = points[self._untaken(points)]
        return points[self.coordinates.valid(points)]

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Returns at most `count` random untaken points, and possibly none although some are left."""
        listed = self.coordinates.listed
        if listed is None:
            return self.among(self.coordinates.uniform(rng, count), rng)
        points = listed[rng.choice(len(listed), min(count, len(listed)), replace=False)]
        return points[self._untaken(points)]

    def any(self, rng: np.random.Generator) -> np.ndarray | None:
        """Returns a random untaken point, or None when the space is used up."""
        for count in (16, 1024):
            if len(points := self.sample(rng, count)):
                return points[0]
        # Few are left, or the constraints leave a sliver of the ranges.
        if self.coordinates.listed is not None:
            points = self.coordinates.listed[self._untaken(self.coordinates.listed)]
            return rng.choice(points) if len(points) else None
        draws = random.Random(int(rng.integers(2**63)))
        tries = (self.space.draw(draws) for _ in range(_DRAWS_BEFORE_USED_UP))
        drawn = (config for config in tries if config is not None)
        # A few repaired draws come first, since they are random. The walk is exhaustive, if the space can be listed.
        for config in itertools.chain(self._walked, itertools.islice(drawn, 3), self._walk, drawn):
            point = self.coordinates.points([config])[0]
            if point in self:
                self._walked = [config]
                return point
        return None

    def _untaken(self, points: np.ndarray) -> np.ndarray:
        return ~is_in(points, self._taken)

    def _walk_while_listable(self) -> Iterator[Config]:
        with contextlib.suppress(TooLarge):
            yield from self.space.walk(MAX_WALK_STEPS)
