import numpy as np
import pytest
from scipy.stats import binom

from autotune import BadInput
from autotune.errors import Unmet
from autotune.objectives.certificate.attempt import part_sizes
from autotune.rates import interval, upper_bound
from tests.autotune.studying import run_here


def certified(folder, rates, limit, shots=100_000, **tables):
    search = {"confirm_shots": shots} | ({"max_failures": limit} if limit else {})
    return run_here(folder, "Coin", problem={"rates": rates}, parameters={"k": 1}, search=search, **tables)


def outcomes(sizes, limit, rate):
    """Every way to end, as (count, units, probability), by convolution over the parts."""
    running, units = np.ones(1), 0
    for part, size in enumerate(sizes, 1):
        units += size
        counts = np.convolve(running, binom.pmf(np.arange(min(size, 200) + 1), size, rate))
        start = 0 if part == len(sizes) else limit
        yield from ((count, units, chance) for count, chance in enumerate(counts[start:], start) if chance > 1e-9)
        running = counts[:limit]


@pytest.mark.parametrize(
    "limit", [pytest.param(1, marks=pytest.mark.long), pytest.param(5, marks=pytest.mark.long), 30]
)
def test_the_bound_and_the_interval_cover_at_every_rate(tmp_path, limit):
    (attempt,) = certified(tmp_path, [0.3, 0.3], limit, shots=8000).stored.attempts
    sizes, worst = list(part_sizes(attempt)), 0.0
    assert sum(sizes) == 8000 and attempt.max_count == limit
    for rate in np.geomspace(2e-4, 0.3, 25):
        ends = list(outcomes(sizes, limit, rate))
        assert sum(chance for *_, chance in ends) == pytest.approx(1, abs=1e-5)
        above = sum(chance for count, units, chance in ends if upper_bound(count, units) < rate)
        intervals = [(interval(count, units, limit), chance) for count, units, chance in ends]
        assert above <= 0.05 and sum(chance for (low, _), chance in intervals if low > rate) <= 0.025
        assert sum(chance for (_, high), chance in intervals if high < rate) <= 0.025
        worst = max(worst, above)
    assert worst > 0.01  # so the bound is not merely wide


def test_each_side_stops_soon_after_its_own_limit(tmp_path):
    winner = certified(tmp_path, [0.05, 0.005], 100).winner
    metrics = winner.metrics
    assert 100 <= metrics["failures"] < 130 and 100 <= metrics["default_failures"] < 130
    assert metrics["shots"] == pytest.approx(20_000, rel=0.3) and metrics["default_shots"] == pytest.approx(
        2000, rel=0.3
    )
    assert metrics["failure_rate_upper"] == upper_bound(metrics["failures"], metrics["shots"]) > 0.005
    assert metrics["only_winner_failures"] == 0 and metrics["only_default_failures"] > 70
    assert "It stopped at max_failures" in " ".join(winner.verdict)


def test_another_limit_gets_another_certificate(tmp_path):
    runs = [certified(tmp_path, [0.1, 0.1], limit, shots=4000) for limit in (20, 20, None)]
    assert [run.measured for run in runs] == [True, False, True] and runs[2].winner.metrics["shots"] == 4000


def test_stopping_neither_buys_nor_costs_a_requirement(tmp_path):
    assert (
        certified(tmp_path, [0.1, 0.01], 5, 4000, objective={"require": "failures < 80"}).winner.metrics["shots"]
        == 4000
    )
    assert isinstance(certified(tmp_path, [0.1, 0.1], 5, 4000, objective={"require": "failures < 80"}).ending, Unmet)


def test_it_needs_a_count(tmp_path):
    with pytest.raises(BadInput, match="max_failures needs a count"):
        run_here(tmp_path, "Bowl", search={"max_failures": 5})
