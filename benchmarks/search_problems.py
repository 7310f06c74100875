"""Made-up problems with a known optimum, of the kinds that the recorded tables lack. Each gives a time of 1 at best."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from autotune.search.outcome import TrialOutcome
from search_spaces.parameters import Choice, Config, Integer, PowerOfTwo, Real
from search_spaces.space import Space


@dataclass(frozen=True)
class Problem:
    space: Space
    time: Callable[[Config], float | None]  # None: it fails
    optimum: float = 1.0
    noise: float = 0.0  # of the logarithm of a time
    hopeless: float = math.inf  # times the best so far; a slower trial is cut short and reported as just that slow
    out_of_memory: bool = False  # what a failure means
    failure_cost: float = 0.0  # the measuring time of a trial that fails

    def cost(self, config: Config) -> float:
        return self.time(config) or self.failure_cost

    def outcome(self, config: Config, best: float, rng: np.random.Generator) -> TrialOutcome:
        if (time := self.time(config)) is None:
            return TrialOutcome(out_of_memory=self.out_of_memory)
        return TrialOutcome([min(time * math.exp(self.noise * rng.standard_normal()), self.hopeless * best)])


def memory_strengths(rng: np.random.Generator) -> Problem:
    """Three continuous parameters, a slanted valley and 10% noise. Most trials are cut short and say little."""
    low, high, first = rng.uniform([-0.3, 0.55, 0.05], [-0.1, 0.9, 0.4])

    def time(config: Config) -> float:
        below, above = config["gamma_low"] - low, config["gamma_high"] - high
        distance = math.hypot((below + 0.4 * above) / 0.08, above / 0.2, (config["gamma0"] - first) / 0.4)
        return math.exp(math.hypot(distance, 1) - 1)

    ranges = {"gamma0": Real(-0.1, 0.7), "gamma_low": Real(-0.6, 0.2), "gamma_high": Real(0.1, 1.1)}
    return Problem(Space(ranges, constraints=["gamma_low < gamma_high"]), time, noise=0.1, hopeless=2)


def mixed_bowl(rng: np.random.Generator) -> Problem:
    """A smooth bowl over a float, a log scale, a grid and an unordered choice."""
    x, exponent, tile, kind = rng.uniform(-4, 4), rng.uniform(-5, -1), 2 * rng.integers(3, 30), "abc"[rng.integers(3)]

    def time(config: Config) -> float:
        distance = math.hypot(config["x"] - x, math.log10(config["rate"]) - exponent, (config["tile"] - tile) / 8)
        return 1 + distance**2 + 2 * (config["kind"] != kind)

    ranges = {"x": Real(-5, 5), "rate": Real(1e-6, 1, log=True), "tile": Integer(2, 64, 2), "kind": Choice([*"abc"])}
    return Problem(Space(ranges), time)


def memory_wall(rng: np.random.Generator) -> Problem:
    """Larger batches are faster until they run out of memory. One engine has a parameter of its own."""
    limit, depth, threads = 2 ** int(rng.integers(10, 15)), rng.integers(1, 17), 2 ** rng.integers(5, 11)

    def time(config: Config) -> float | None:
        if config["batch_size"] > limit:
            return None
        engine = 1 + abs(config["depth"] - depth) / 12 if "depth" in config else 1.2
        return (
            (0.8 + 0.2 * limit / config["batch_size"]) * engine * (1 + abs(math.log2(config["threads"] / threads)) / 8)
        )

    ranges = {
        "batch_size": Integer(64, 2**18, 64, log=True),
        "threads": PowerOfTwo(32, 1024),
        "engine": Choice(["plain", "staged", "fused"]),
        "depth": Integer(1, 16),
    }
    return Problem(Space(ranges, {"depth": "engine == 'staged'"}), time, noise=0.02, out_of_memory=True)


def rugged(rng: np.random.Generator) -> Problem:
    """10¹² points: twelve parameters of ten values, of unequal weight, each with bumps and tied to the next."""
    names, best = [f"p{index}" for index in range(12)], rng.integers(10, size=12)
    weights, distances = rng.permutation(0.75 ** np.arange(12)), abs(np.arange(10) - best[:, None]) / 9
    costs = distances * rng.uniform(0.3, 1.7, distances.shape)

    def time(config: Config) -> float:
        each = weights * costs[np.arange(12), [config[name] for name in names]]
        return math.exp(each.sum() + abs(np.diff(each)).sum() / 2)

    return Problem(Space(dict.fromkeys(names, Integer(0, 9))), time)


MADE_UP = (memory_strengths, mixed_bowl, memory_wall, rugged)
