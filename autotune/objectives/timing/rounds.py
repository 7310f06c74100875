"""Measuring the finalists side by side."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from autotune.measuring.bench import Failure, OutOfTime
from autotune.records import SampleRecord
from search_spaces.parameters import Config

FEWEST_ROUNDS = 6
MOST_ROUNDS = 30
WANTED_MARGIN = 0.03  # half the width of a speed-up's interval


@dataclass
class Entrant:
    config: Config
    is_default: bool = False
    eligible: bool = True  # a default outside the searched ranges is only the baseline
    samples: list[SampleRecord] = field(default_factory=list)  # one a round
    error: str | None = None


def planned_rounds(spread: float, round_seconds: float, search_seconds: float, seconds_left: float) -> int:
    """Fixed before the first round, from the search's noise: stopping on a good result would void the interval."""
    round_seconds = max(round_seconds, 1e-6)
    wanted = min(math.ceil(2 * (2.8 * spread / WANTED_MARGIN) ** 2), max(search_seconds / 2, 2.0) / round_seconds)
    rounds = int(min(max(wanted, FEWEST_ROUNDS), MOST_ROUNDS, seconds_left / round_seconds))
    return max(1, rounds if rounds < FEWEST_ROUNDS else rounds - rounds % 2)


def hold_rounds(entrants: Sequence[Entrant], rounds: int, measure: Callable[[Config, int], SampleRecord]) -> None:
    """All see the same inputs in a round, and the order turns each round, so that a steady drift favours none."""
    for number in range(rounds):
        try:
            for entrant in entrants[:: -1 if number % 2 else 1]:
                if entrant.error is None:
                    try:
                        entrant.samples.append(retried(measure, entrant.config, number))
                    except Failure as failure:
                        entrant.error = failure.error
        except OutOfTime:
            # Of the first round, what there is must do: a slow default must not cost the run its winner.
            for entrant in entrants:
                del entrant.samples[max(number, 1) :]
            return


def retried(measure: Callable[[Config, int], SampleRecord], config: Config, part: int) -> SampleRecord:
    """A configuration that ran in the search gets a second try after a worker's death, which may not be its fault."""
    try:
        return measure(config, part)
    except Failure as failure:
        if failure.cause not in ("crash", "out_of_memory"):
            raise
    return measure(config, part)
