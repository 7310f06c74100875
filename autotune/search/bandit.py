"""The sliding-window bandit with area-under-the-curve credit, as in OpenTuner (Ansel et al., 2014)."""

import math
from collections import deque
from collections.abc import Iterable, Mapping

WINDOW = 100  # trials
_EXPLORATION = 0.2


class Bandit:
    """`shares` is how the trials are divided while no technique improves on the best."""

    def __init__(self, shares: Mapping[str, float]) -> None:
        self._shares = shares
        self._window: deque[tuple[str, bool]] = deque(maxlen=WINDOW)

    def record(self, name: str, improved: bool) -> None:
        if name in self._shares:
            self._window.append((name, improved))

    def preference(self, pending: Iterable[str] = ()) -> list[str]:
        """All names, the most deserving first. A trial still being measured counts as no improvement."""
        uses = [*self._window, *((name, False) for name in pending)]

        def score(name: str) -> float:
            results = [improved for user, improved in uses if user == name]
            count = len(results)
            # Recent improvements weigh more. The idle use added to the count stops one lucky trial from taking over.
            area = sum(age for age, improved in enumerate(results, 1) if improved) * 2 / ((count + 1) * (count + 2))
            return area + _EXPLORATION * math.sqrt(2 * math.log(len(uses) + 2) * self._shares[name] / (count + 1))

        return sorted(self._shares, key=score, reverse=True)
