"""The valid points that have not been proposed yet."""

import contextlib
import itertools
import random
from collections.abc import Iterator

import numpy as np

from search_spaces.coordinates import is_in, keys
from search_spaces.neighbourhoods import jitter, one_change
from search_spaces.parameters import Config
from search_spaces.space import MAX_WALK_STEPS, Space, TooLarge

_DRAWS_BEFORE_USED_UP = 200


class Unexplored:
    """The points of `space` less those that have been taken. It keeps any sampler from repeating itself."""

    def __init__(self, space: Space) -> None:
        self.space, self.coordinates = space, space.coordinates
        self._taken: set[bytes] = set()
        self._equivalents = 0  # of the taken points, those that only equal another
        self._walk = self._walk_while_listable()
        self._walked: list[Config] = []  # the last one found, which the walk is past even if nobody took it

    @property
    def taken(self) -> int:
        """How many distinct points have been taken."""
        return len(self._taken) - self._equivalents

    def take(self, point: np.ndarray) -> None:
        """Keeps `point`, and those that the space calls its equivalents, from being proposed again."""
        self._taken.update(keys(point[None]))
        if equivalents := self.space.equivalents(self.coordinates.config(point)):
            new = set(keys(self.coordinates.points(equivalents))) - self._taken
            self._taken |= new
            self._equivalents += len(new)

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
            points = self.sample(rng, count)
            if len(points):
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

    def nearest(self, point: np.ndarray, fallback: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Returns a valid, untaken point near `point`: the nearest of its neighbours, a sample and `fallback`."""
        coordinates = self.coordinates
        around = [one_change(coordinates, point, rng), jitter(coordinates, point[None].repeat(256, axis=0), rng)]
        points = np.vstack([self.among(np.vstack(around), rng), self.sample(rng, 1024), fallback])
        rng.shuffle(points)  # so that no direction wins the ties
        apart = np.nan_to_num(abs(coordinates.fractions(points) - coordinates.fractions(point)))
        return points[np.where(coordinates.ordered, apart, apart > 0).sum(axis=1).argmin()]

    def _restart_walk(self) -> None:
        self._walk, self._walked = self._walk_while_listable(), []

    def _untaken(self, points: np.ndarray) -> np.ndarray:
        return ~is_in(points, self._taken)

    def _walk_while_listable(self) -> Iterator[Config]:
        with contextlib.suppress(TooLarge):
            yield from self.space.walk(MAX_WALK_STEPS)
