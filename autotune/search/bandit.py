"""The sliding-window bandit with area-under-the-curve (AUC) credit, as in OpenTuner (Ansel et al., 2014)."""

import math
from collections import deque
from collections.abc import Iterable, Mapping

WINDOW = 100  # trials
_EXPLORATION = 0.2


class Bandit:
    """Chooses among techniques by their recent credit plus an upper-confidence-bound (UCB) bonus.

    Args:
        weights: By technique, how the trials are divided while none improves on the best.
    """

    def __init__(self, weights: Mapping[str, float]) -> None:
        self._weights = weights
        self._window: deque[tuple[str, bool]] = deque(maxlen=WINDOW)

    def record(self, name: str, improved: bool) -> None:
        """Records whether a trial improved on the best. One that no technique proposed is passed over."""
        if name in self._weights:
            self._window.append((name, improved))

    def preference(self, pending: Iterable[str] = ()) -> list[str]:
        """Returns all techniques, the highest score first. Each `pending` name counts as a use with no improvement."""
        uses = [*self._window, *((name, False) for name in pending)]

        def score(name: str) -> float:
            results = [improved for technique, improved in uses if technique == name]
            count = len(results)
            # Recent improvements weigh more. The idle use added to the count stops one lucky trial from taking over.
            credit = sum(recency for recency, improved in enumerate(results, 1) if improved)
            auc = credit * 2 / ((count + 1) * (count + 2))
            return auc + _EXPLORATION * math.sqrt(2 * math.log(len(uses) + 2) * self._weights[name] / (count + 1))

        return sorted(self._weights, key=score, reverse=True)
