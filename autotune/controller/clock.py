"""One run's time limit, shared between the search and the finals."""

import math
import time

_SLACK = 0.03  # of the limit, for storing the winner and writing the report
_LEAST_FINALS_SECONDS = 1.0  # storing a quick sample takes longer than measuring it


class Clock:
    """Says when the search and the finals must end, on the monotonic clock."""

    def __init__(self, minutes: float | None, *, limits_search: bool = True) -> None:
        """Without `limits_search`, the trials all run, and only the finals keep to the time."""
        self._limits_search = limits_search
        self._limit = math.inf if minutes is None else 60 * minutes * (1 - _SLACK)
        self._began = self._ready = time.monotonic()
        self._restart = 0.0

    def workers_are_ready(self, load_seconds: float) -> None:
        """A trial that is cut off at the search's end takes its workers along, so the finals may have to load again."""
        self._ready, self._restart = time.monotonic(), load_seconds

    def search_end(self, least: float, wanted: float, share: float) -> float:
        """When the search ends. The finals need `least` seconds, and get the `wanted` up to a `share` of the limit."""
        if not self._limits_search:
            return math.inf
        if wanted:
            wanted += self._restart + _LEAST_FINALS_SECONDS
        return self.end - max(least, min(wanted, share * self._limit))

    def finals_end(self, least: float) -> float:
        """When the finals end. That is past the limit only where the run would otherwise have no winner."""
        return max(self.end, time.monotonic() + least + _LEAST_FINALS_SECONDS)

    @property
    def end(self) -> float:
        """When the minutes are over. However long the workers took to get ready, half are left for measuring."""
        return max(self._began + self._limit, self._ready + self._limit / 2)
