"""The base class of the techniques. To add one, subclass it and list it in `ensemble.TECHNIQUES`."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from autotune.search.context import SearchContext
from autotune.search.models.features import Features


class Technique(ABC):
    """One way of proposing points: an arm of the bandit.

    Attributes:
        name: What is recorded as the proposer of its trials.
        weight: Its share of the trials, relative to the others, while none of them improves on the best.
        features: The encoding of points for models.
    """

    name: ClassVar[str]
    weight: ClassVar[float] = 1.0

    def __init__(self, features: Features) -> None:
        self.features = features

    @abstractmethod
    def propose(self, context: SearchContext) -> np.ndarray | None:
        """Returns a point that `context.eligible` has passed, or None to pass the turn."""
