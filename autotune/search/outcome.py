"""What a search is told about a trial."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from search_spaces.parameters import Config


@dataclass(frozen=True)
class TrialOutcome:
    scores: Sequence[float] = ()  # one per objective, lower is better; none for a failed trial
    violation: float = 0.0  # above 0 where a requirement on metrics was missed
    out_of_memory: bool = False

    @property
    def failed(self) -> bool:
        return not len(self.scores) or any(map(math.isnan, self.scores))


Guide = Sequence[tuple[Config, TrialOutcome]]  # the trials of a sibling study
