"""One run's time limit, shared between the search and the finals."""

import math
import time

FINALS_SHARE = 0.3
_SLACK = 0.03  # of the limit, for storing the winner and writing the report


class Clock:
    """Times are on the monotonic clock."""

    def __init__(self, minutes: float | None) -> None:
        self._limit = math.inf if minutes is None else 60 * minutes * (1 - _SLACK)
        self._began = self._ready = time.monotonic()

    def workers_are_ready(self) -> None:
        self._ready = time.monotonic()

    @property
    def end(self) -> float:
        """However long it took to compile and prepare, half of the limit is left for measuring."""
        return max(self._began + self._limit, self._ready + self._limit / 2)

    @property
    def seconds_left(self) -> float:
        return self.end - time.monotonic()

    def search_end(self, least: float, wanted: float) -> float:
        """Given the seconds that the finals need at least, and would like."""
        return self.end - max(least, min(wanted, FINALS_SHARE * self._limit))
