"""What a technique is."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from autotune.search.context import SearchContext
from autotune.search.models.features import Features


class Technique(ABC):
    name: ClassVar[str]  # recorded as a trial's proposer
    share: ClassVar[float] = 1.0  # of the trials, relative to the others, while none of them improves on the best

    def __init__(self, features: Features) -> None:
        self.features = features

    @abstractmethod
    def propose(self, context: SearchContext) -> np.ndarray | None:
        """An open point, or None to pass the turn."""
