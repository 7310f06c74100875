import numpy as np

from autotune.search.models.observations import Observations
from autotune.search.outcome import TrialOutcome


def test_failures_rank_below_missed_requirements_and_those_below_the_rest():
    observations = Observations(1, 0)
    for outcome in [
        TrialOutcome(),
        TrialOutcome([1], 0.5),
        TrialOutcome([2], 0.1),
        TrialOutcome([9]),
        TrialOutcome([3]),
        TrialOutcome([3]),
    ]:
        observations.add(np.empty(0), outcome)
    assert list(observations.ranks(np.ones(1))) == [5, 4, 3, 2, 0.5, 0.5]
    assert [bool(observations.improved(trial)) for trial in range(6)] == [False, True, True, True, True, False]
