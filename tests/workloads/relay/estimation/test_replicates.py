import numpy as np
import pytest
from scipy.stats import binomtest

from workloads.relay.estimation.replicates import Replicates, binomial_interval
from workloads.relay.estimation.result import AGREEING_REPLICATES


def of(values, count=None):
    found = Replicates()
    found.add(count or len(values), np.asarray(values, float))
    return found


@pytest.mark.parametrize("failures", [0, 1, 17, 40])
def test_counts_get_the_exact_binomial_interval(failures):
    assert binomial_interval(failures, 40) == pytest.approx(tuple(binomtest(failures, 40).proportion_ci()))


def test_equal_weights_give_the_interval_of_a_count_with_room_for_a_heavier_failure():
    (low, high), (counted_low, counted_high) = of([1.0] * 30, 10**7).interval(), binomial_interval(30, 10**7)
    assert low == pytest.approx(counted_low, rel=1e-4) and 1.1 * counted_high < high < 1.2 * counted_high


def lognormal_runs(spread):
    """Yields whether the interval of twelve replicates holds their true mean, and their effective number."""
    for values in np.random.default_rng(0).lognormal(-(spread**2) / 2, spread, (400, 12)):
        found = of(1e-9 * values)
        low, high = found.interval()
        yield low <= 1e-9 <= high, found.effective


@pytest.mark.parametrize("spread", [0.3, 1, 2])
def test_the_interval_covers_the_mean_of_twelve_lognormal_replicates(spread):
    assert np.mean([covers for covers, _ in lognormal_runs(spread)]) > 0.9


def test_with_a_still_heavier_tail_it_covers_or_the_replicates_disagree():
    assert np.mean([covers or effective < AGREEING_REPLICATES for covers, effective in lognormal_runs(3)]) > 0.95


def test_negligible_failures_below_agreeing_ones_leave_the_interval_as_it_is():
    alone = of([1.0] * 7, 10**7).interval()
    assert of([1.0] * 7 + [1e-6] * 50, 10**7).interval() == pytest.approx(alone, rel=1e-3)


def test_a_mean_that_one_replicate_carries_has_no_upper_end():
    assert of([3e-16, 1e-16], 9).interval()[1] == 1


def test_one_failure_says_nothing_of_the_tail():
    assert of([1e-3], 1000).interval() == (0, 1)


def test_values_whose_squares_underflow_claim_nothing():
    assert of([1e-200, 2e-200], 1000).interval() == (0, 1)


def test_devices_pool_to_what_one_would_have_found():
    values = np.random.default_rng(0).lognormal(-20, 1, 40)
    assert Replicates.merged([of(values[:15]), of(values[15:])]).interval() == pytest.approx(
        of(values).interval(), rel=1e-9, abs=0
    )
