import math

import numpy as np

from autotune.search.models.memory_limit import MemoryLimit
from autotune.search.models.observations import Observations
from autotune.search.outcome import TrialOutcome
from autotune.search.session import Search
from search_spaces.parameters import Integer, PowerOfTwo
from search_spaces.space import Space

COORDINATES = Space({"batch": PowerOfTwo(1, 1024), "devices": Integer(1, 8)}).coordinates


def chances(asked, ran, ran_out):
    """How often each (batch, devices) may be proposed."""

    def points(pairs):
        return COORDINATES.points({"batch": batch, "devices": devices} for batch, devices in pairs)

    history, rng = Observations(1, 2), np.random.default_rng(0)
    for pairs, outcome in [(ran, TrialOutcome([1.0])), (ran_out, TrialOutcome(out_of_memory=True))]:
        for point in points(pairs):
            history.add(point, outcome)
    return list(np.mean([MemoryLimit(COORDINATES, history, rng).allows(points(asked)) for _ in range(200)], axis=0))


def test_a_larger_batch_is_ruled_out_and_a_smaller_one_is_not():
    assert chances([(256, 2), (1024, 2), (64, 2), (64, 8)], [(16, 2)], [(128, 2)]) == [0, 0, 1, 1]


def test_doubt_grows_with_the_trials_that_speak_against_a_point():
    (one,) = chances([(512, 8)], [(16, 8)], [(128, 2)])
    (three,) = chances([(512, 8)], [(16, 8)], [(128, 2), (256, 3), (512, 4)])
    assert 0 < three < one / 2 < 0.2


def test_more_devices_may_make_room_once_they_have_done_so():
    ran, ran_out = [(128, 4), (16, 8)], [(128, 1), (256, 2), (512, 7)]
    more, fewer = chances([(512, 8), (512, 2)], ran, ran_out)
    assert (more, fewer) == (1, 0)


def test_a_batch_that_ran_clears_a_smaller_one_that_ran_out_by_accident():
    assert chances([(128, 2), (1024, 2)], [(256, 2), (16, 2)], [(64, 2), (512, 2)]) == [1, 0]


def test_the_search_backs_off_until_something_fits():
    search, sizes = Search(Space({"batch": Integer(1, 10**6)}), "bandit", 0, 1), []
    while min(sizes, default=math.inf) > 50:
        proposal = search.ask()
        assert proposal.config["batch"] < min(sizes, default=math.inf)
        sizes.append(proposal.config["batch"])
        search.tell(proposal.config, TrialOutcome(out_of_memory=True), proposal.proposer)
    assert len(sizes) < 20
