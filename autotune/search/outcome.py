"""What a search is told about a trial."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from search_spaces.parameters import Config


@dataclass(frozen=True)
class TrialOutcome:
    """How a trial went.

    Attributes:
        scores: One for each objective, where lower is better. A failed trial has none.
        violation: Above 0 where a requirement on metrics was missed.
        out_of_memory: Whether it failed for lack of memory.
        seconds: How long it took to measure, whether it failed or not. It is 0 where that is not known.
    """

    scores: Sequence[float] = ()
    violation: float = 0.0
    out_of_memory: bool = False
    seconds: float = 0.0

    @property
    def failed(self) -> bool:
        """Whether it has no usable scores."""
        return not len(self.scores) or any(map(math.isnan, self.scores))


Guide = Sequence[tuple[Config, TrialOutcome]]  # the trials of a sibling study
