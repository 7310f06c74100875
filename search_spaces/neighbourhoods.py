"""Points near a given one. Conditions are not applied to them, and they may be invalid or equal to one another."""

import numpy as np

from search_spaces.coordinates import Coordinates

_FEW_VALUES = 32
_SHORTEST_STRIDE, _LONGEST_STRIDE = 0.002, 0.4  # as fractions of a range


def one_change(coordinates: Coordinates, point: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns the one-exchange neighbourhood of `point`: its copies with one active parameter changed.

    A parameter with few values takes each of them. Any other takes a sample, some near and some far.
    """
    columns = [column for column in coordinates.movable if not np.isnan(point[column])]
    options = [_options(coordinates, column, point[column], rng) for column in columns]
    changed = np.repeat(np.array(columns, dtype=int), [len(positions) for positions in options])
    points = np.tile(point, (len(changed), 1))
    points[np.arange(len(changed)), changed] = np.concatenate([[], *options])
    return points


def mutate(coordinates: Coordinates, points: np.ndarray, rng: np.random.Generator, changes: float) -> np.ndarray:
    """Returns `points` after uniform mutation, which draws about `changes` parameters of each afresh."""
    changed = rng.random(points.shape) * len(coordinates.movable) < changes
    return np.where(changed, coordinates.uniform(rng, len(points)), points)


def jitter(coordinates: Coordinates, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns `points` after Gaussian mutation, which shifts all ordered parameters.

    Each point has its own step size.
    """
    shifts = rng.standard_normal(points.shape) * _strides(rng, len(points))[:, None]
    return np.where(coordinates.ordered, coordinates.at(coordinates.fractions(points) + shifts), points)


def _options(coordinates: Coordinates, column: int, position: float, rng: np.random.Generator) -> np.ndarray:
    scale, size = coordinates.scales[column], coordinates.sizes[column]
    if size <= _FEW_VALUES:
        return np.arange(size)
    anywhere = scale.position_at(rng.random(_FEW_VALUES // 4))
    if not scale.ordered:
        return anywhere
    strides = _strides(rng, _FEW_VALUES // 4)
    near = scale.position_at(scale.fraction(position) + np.concatenate([strides, -strides]))
    adjacent = [] if scale.continuous else [max(position - 1, 0), min(position + 1, size - 1)]
    return np.concatenate([anywhere, near, adjacent])


def _strides(rng: np.random.Generator, count: int) -> np.ndarray:
    return _SHORTEST_STRIDE * (_LONGEST_STRIDE / _SHORTEST_STRIDE) ** rng.random(count)
