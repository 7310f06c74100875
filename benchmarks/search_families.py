"""Families of made-up kernels whose parameters have many ordered values. Each seed draws a new member.

A member is a table of log times, like a recorded one. Every entry has a little noise of its own, which is drawn once.
"""

from collections.abc import Mapping

import numpy as np
from search_problems import Problem

from search_spaces.parameters import Config, Integer
from search_spaces.space import Space

_ROUGHNESS = 0.01  # the standard deviation of that noise
_RANGES = {"threads": Integer(32, 992, 32), "tile": Integer(1, 20), "unroll": Integer(1, 12), "method": Integer(0, 3)}


def smooth_trends(rng: np.random.Generator) -> Problem:
    """Each size trades an overhead against a pressure, and may be best at an end. The method moves their optima."""
    *sizes, method = _axes(_RANGES)
    log_time = rng.uniform(0, 0.3, 4)[method]
    offsets = []
    for size in sizes:
        best = size.max() * np.exp(rng.uniform(-2.5, 0.5) + rng.normal(0, 0.4, 4)[method])
        offsets.append(np.log(size / best))
        log_time = log_time + rng.uniform(0.15, 0.7) * np.log(np.cosh(offsets[-1]))
    return _problem(_RANGES, log_time + rng.uniform(0, 0.3) * np.log(np.cosh(offsets[0] + offsets[1])), rng)


def plateau_and_ridge(rng: np.random.Generator) -> Problem:
    """Level but for a ridge of speed, where a block's work fits a cache, and a cliff, where registers spill."""
    threads, tile, unroll, method = _axes(_RANGES)
    across = np.log(threads * tile / np.exp(rng.uniform(6.5, 9))) / rng.uniform(0.25, 0.6)
    along = (tile - rng.uniform(1, 20)) / 20, (unroll - rng.uniform(1, 12)) / 12
    height = rng.uniform(0.25, 0.6) * np.exp(-2 * along[0] ** 2 - along[1] ** 2) * rng.uniform(0.6, 1, 4)[method]
    plateaus = rng.uniform(0, 0.1, 4)[method] + rng.uniform(0, 0.1) * (unroll < rng.integers(2, 8))
    spills = np.maximum(np.log(tile * unroll / rng.uniform(60, 200)), 0)
    return _problem(_RANGES, plateaus + 2 * spills - height * np.exp(-(across**2) / 2), rng)


def saw_teeth(rng: np.random.Generator) -> Problem:
    """Smooth trends, under the waste of a warp that is partly idle and of a last tile that is partly empty."""
    ranges = _RANGES | {"threads": Integer(16, 496, 16)}
    threads, tile, unroll, method = _axes(ranges)
    warp, rows = rng.choice([32, 64]), rng.integers(40, 130)
    log_time = np.log(np.ceil(threads / warp) * warp / threads) + np.log(np.ceil(rows / tile) * tile / rows)
    # A multiprocessor holds a whole number of blocks.
    log_time = log_time - rng.uniform(0.3, 1) * np.log(1024 // threads * threads / 1024)
    for size in (threads, tile, unroll):
        best = size.max() * np.exp(rng.uniform(-2, 0.3) + rng.normal(0, 0.2, 4)[method])
        log_time = log_time + rng.uniform(0.1, 0.5) * np.log(np.cosh(np.log(size / best)))
    return _problem(ranges, log_time + rng.uniform(0, 0.2, 4)[method], rng)


def _axes(ranges: Mapping[str, Integer]) -> tuple[np.ndarray, ...]:
    return np.ix_(*(list(parameter.values) for parameter in ranges.values()))


def _problem(ranges: Mapping[str, Integer], log_time: np.ndarray, rng: np.random.Generator) -> Problem:
    log_time = log_time + rng.normal(0, _ROUGHNESS, log_time.shape)
    times = np.exp(log_time - log_time.min())

    def time(config: Config) -> float:
        return float(times[tuple(parameter.values.index(config[name]) for name, parameter in ranges.items())])

    return Problem(Space(ranges), time)


FAMILIES = (smooth_trends, plateau_and_ridge, saw_teeth)
