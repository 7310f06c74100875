"""Whether one configuration has fewer events than another on true inputs, going by true and amplified ones.

True inputs decide wherever they can. Where they cannot, a lead on amplified inputs counts only if it is set to last
down to the true rate. Rare events follow power laws in the multiple m, so the log odds that an unshared event is the
first configuration's is a line in log m. It is fitted by Berkson's minimum logit chi-square, and read off at m = 1, as
in accelerated life testing. A normal prior on its slope makes a lead at one high multiple worth little unless it is
large enough to survive the loss of a whole power of m.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from autotune.rates import ALPHA, sign_test

LOOK_ALPHA = 0.004  # the one-sided p-value that each look asks for. Eight events to none reach it.
LEAST_TREND = 1.0  # standard errors by which the extrapolated lead must stay a lead
CLEAR_TREND = 2.65  # the normal deviate of LOOK_ALPHA, at which more amplified inputs would add nothing
SLOPE_SPREAD = 1.5  # the prior's standard deviation


@dataclass(frozen=True)
class Evidence:
    """The evidence that the first of two configurations has fewer events.

    Attributes:
        unshared: By multiple, with 1 for true inputs: the events that only the first had, and only the second.
    """

    unshared: Mapping[float, tuple[int, int]]

    @property
    def true_p_value(self) -> float:
        """The one-sided p-value for the first having fewer, on true inputs alone."""
        return sign_test(*self.unshared.get(1, (0, 0)))

    @property
    def amplified_p_value(self) -> float:
        """The one-sided p-value for the first having fewer, on all the amplified inputs together."""
        pairs = [pair for multiple, pair in self.unshared.items() if multiple > 1]
        return sign_test(sum(first for first, _ in pairs), sum(second for _, second in pairs))

    @property
    def trend(self) -> float:
        """The first's lead at the multiple 1, from the line through all multiples, in standard errors."""
        rows = np.array([(multiple, *pair) for multiple, pair in self.unshared.items() if any(pair)], float)
        if not len(rows):
            return 0.0
        first, second = rows[:, 1] + 0.5, rows[:, 2] + 0.5  # Haldane's correction
        design = np.column_stack([np.ones(len(rows)), np.log(rows[:, 0])])
        weighted = design.T / (1 / first + 1 / second)
        covariance = np.linalg.inv(weighted @ design + np.diag([0, SLOPE_SPREAD**-2]))
        intercept, _ = covariance @ weighted @ np.log(second / first)
        return float(intercept / math.sqrt(covariance[0, 0]))

    @property
    def is_shown_directly(self) -> bool:
        return self.true_p_value <= LOOK_ALPHA

    @property
    def is_shown(self) -> bool:
        """Whether the first may take the second's place."""
        if self.is_shown_directly:
            return True
        is_contradicted = sign_test(*reversed(self.unshared.get(1, (0, 0)))) <= ALPHA
        return self.amplified_p_value <= LOOK_ALPHA and self.trend >= LEAST_TREND and not is_contradicted

    @property
    def p_value(self) -> float:
        """How near the first is to being shown better, by either way."""
        if self.amplified_p_value < self.true_p_value and self.trend > 0:
            return self.amplified_p_value
        return self.true_p_value
