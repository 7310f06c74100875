"""Measuring the finalists side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from autotune.measuring.failure import Failure, OutOfTime
from autotune.measuring.measurement import Measurement
from autotune.objectives.finals import Finals
from autotune.records import SampleRecord
from search_spaces.parameters import Config
from workloads.contract import Effort

T = TypeVar("T")

FEWEST_ROUNDS = 6
STEADY_ROUNDS = 12  # with these, a trimmed mean outlasts two stalls
MOST_ROUNDS = 30
WANTED_MARGIN = 0.03  # half the width of a speed-up's interval


@dataclass(eq=False)
class Candidate:
    """A configuration in the finals."""

    config: Config
    is_default: bool = False
    is_reigning: bool = False
    barred: str | None = None  # why it is compared but cannot win, as an incumbent outside the searched ranges is
    samples: list[SampleRecord] = field(default_factory=list)  # one a round
    error: str | None = None

    @property
    def eligible(self) -> bool:
        return self.barred is None

    @property
    def is_incumbent(self) -> bool:
        return self.is_default or self.is_reigning


def planned_rounds(spread: float, round_seconds: float, search_seconds: float, seconds_left: float) -> int:
    """The number of rounds is fixed beforehand, since stopping on a good result would void the interval.

    Args:
        spread: The relative standard deviation of one sample, as the search saw it.
        round_seconds: What one round is expected to take.
        search_seconds: What the search took. Beyond the fewest rounds, the finals take at most half as long.
        seconds_left: The time until the run's limit.
    """
    round_seconds = max(round_seconds, 1e-6)
    for_the_margin = math.ceil(2 * (2.8 * spread / WANTED_MARGIN) ** 2)  # 2.8 is about the corrected t quantile
    affordable = max(search_seconds / 2, 2.0) / round_seconds
    wanted = max(min(max(for_the_margin, STEADY_ROUNDS), affordable), FEWEST_ROUNDS)
    rounds = int(min(wanted, MOST_ROUNDS, seconds_left / round_seconds))
    if rounds >= FEWEST_ROUNDS:
        return rounds - rounds % 2  # as many in each order
    return max(1, rounds)


def in_round_order(finalists: Sequence[T], number: int) -> Sequence[T]:
    """Returns the order of round `number`. It turns each round, so that a steady drift favours none."""
    return finalists[::-1] if number % 2 else finalists


def hold_rounds(finals: Finals, candidates: Sequence[Candidate], stream: str, rounds: int) -> None:
    """Measures every candidate once a round, on that round's inputs. One that fails keeps its error, and is out."""
    measurements = {each: Measurement(finals.bench, each.config, finals.deadline) for each in candidates}
    number = 0
    try:
        for number in range(rounds):
            for candidate in in_round_order(candidates, number):
                if candidate.error is None:
                    try:
                        candidate.samples.append(measurements[candidate].take_with_retry(stream, number, Effort()))
                    except Failure as failure:
                        candidate.error = failure.error
    except OutOfTime:
        # Of the first round, what there is must do: a slow default must not cost the run its winner.
        for candidate in candidates:
            del candidate.samples[max(number, 1) :]
    finally:  # all at once, since a write to the database can take longer than a quick sample
        finals.keep([sample for each in measurements.values() for sample in each.samples])
