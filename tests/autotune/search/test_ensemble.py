"""What the bandit makes of its own trials, and of its siblings'."""

import math
import random
from collections import Counter

import pytest

from autotune.search import ensemble
from autotune.search.outcome import TrialOutcome
from autotune.search.session import Search
from search_spaces.parameters import Choice, Integer, PowerOfTwo, Real
from search_spaces.space import Space

CUBE = Space(dict.fromkeys("abcd", Integer(0, 19)))
OPTIMUM = {"a": 3, "b": 15, "c": 8, "d": 12}


def distance(config):
    return math.dist([config[name] for name in OPTIMUM], OPTIMUM.values())


def run(space, outcome, trials, seed=0, guides=()):
    search, proposals = Search(space, "bandit", seed, 1, guides=guides), []
    for _ in range(trials):
        proposals.append(proposal := search.ask())
        search.tell(proposal.config, outcome(proposal.config), proposal.proposer)
    return proposals


def on_cube(trials, seed=0, guides=()):
    return run(CUBE, lambda config: TrialOutcome([distance(config)]), trials, seed, guides)


def nearest(proposals):
    return min(distance(proposal.config) for proposal in proposals)


def guide(score=distance, space=CUBE):
    """Random trials, and a few near the optimum as a finished study has."""
    rng = random.Random(0)
    configs = [space.draw(rng) for _ in range(50)]
    configs += [config | {name: at + rng.randint(-1, 1) for name, at in OPTIMUM.items()} for config in configs[:6]]
    return [(config, TrialOutcome([score(config)])) for config in configs]


@pytest.mark.parametrize("technique", ensemble.TECHNIQUES)
def test_each_technique_alone_closes_in(technique, monkeypatch):
    monkeypatch.setattr(ensemble, "TECHNIQUES", [technique])
    proposals = on_cube(60)
    assert Counter(proposal.proposer for proposal in proposals)[technique.name] > 15
    assert nearest(proposals) <= 2  # of 60 random trials, one study in 30 gets there


def test_every_technique_gets_a_turn_while_none_improves():
    worse = iter(range(40))
    proposals = run(CUBE, lambda config: TrialOutcome([next(worse)]), 40)
    assert {proposal.proposer for proposal in proposals} == {"random", *(kind.name for kind in ensemble.TECHNIQUES)}


def test_the_unit_and_the_offset_of_the_scores_do_not_matter():
    assert on_cube(25) == run(CUBE, lambda config: TrialOutcome([distance(config) / 1024 - 1]), 25)


@pytest.mark.parametrize("batches", [PowerOfTwo(1, 2**20), Choice([2**n for n in range(20, -1, -1)], ordered=True)])
def test_sizes_beyond_one_that_ran_out_of_memory_are_avoided(batches):
    space = Space({"batch": batches, "x": Real(0, 1), "engine": Choice(["a", "b"])})

    def beyond(out_of_memory, seed):
        def outcome(config):
            fits = config["batch"] <= 32
            return (
                TrialOutcome([config["x"] / 100 - config["batch"]])
                if fits
                else TrialOutcome(out_of_memory=out_of_memory)
            )

        sizes = [proposal.config["batch"] for proposal in run(space, outcome, 30, seed)]
        assert 32 in sizes or not out_of_memory
        return sum(any(32 < earlier < size for earlier in sizes[:trial]) for trial, size in enumerate(sizes))

    assert sum(beyond(True, seed) for seed in range(4)) < sum(beyond(False, seed) for seed in range(4)) / 2


def against_the_clock(seconds, time_limited=True, fails=lambda config: False):
    """Searches a space in which `x` alone decides the score."""
    search = Search(Space(dict.fromkeys(["x", "y", "interval"], Real(0, 1))), "bandit", 0, 1, time_limited=time_limited)
    configs = []
    for _ in range(24):
        proposal = search.ask()
        configs.append(config := proposal.config)
        scores = [] if fails(config) else [abs(config["x"] - 0.3)]
        search.tell(config, TrialOutcome(scores, seconds=seconds(config)), proposal.proposer)
    return configs


@pytest.mark.parametrize("cheapest", [0, 1])
def test_against_the_clock_the_answer_comes_from_cheap_trials(cheapest):
    def seconds(config):
        return 100 ** abs(config["interval"] - cheapest)

    configs = against_the_clock(seconds)
    assert sum(map(seconds, configs[6:])) / 18 < 3  # 21 at random
    assert min(abs(config["x"] - 0.3) for config in configs) < 0.03


def test_without_a_time_limit_the_seconds_change_nothing():
    uneven = against_the_clock(lambda config: 100 ** config["interval"], time_limited=False)
    assert uneven == against_the_clock(lambda config: 1.0, time_limited=False)


def test_a_quick_failure_is_not_taken_for_a_bargain():
    def fails(config):
        return config["interval"] < 0.4

    configs = against_the_clock(lambda config: 1e-6 if fails(config) else 1.0, fails=fails)
    assert sum(map(fails, configs[8:])) <= 4


def test_trials_of_unknown_length_do_not_stop_a_search_against_the_clock():
    assert min(abs(config["x"] - 0.3) for config in against_the_clock(lambda config: 0.0)) < 0.03


def test_a_region_that_fails_is_avoided():
    proposals = run(CUBE, lambda config: TrialOutcome() if config["a"] > 7 else TrialOutcome([distance(config)]), 50)
    assert sum(proposal.config["a"] > 7 for proposal in proposals[10:]) <= 8  # 24 at random


def test_a_sibling_s_best_is_tried_first_and_its_timings_do_not_count():
    slower = guide(lambda config: 1e6 * distance(config) ** 2)
    proposals = on_cube(12, guides=[slower])
    assert (proposals[0].config, proposals[0].proposer) == (min(slower, key=lambda t: t[1].scores)[0], "warm_start")
    assert proposals == on_cube(12, guides=[guide(lambda config: distance(config) - 1e6)])
    assert nearest(proposals) < nearest(on_cube(12))


def test_a_misleading_sibling_is_overcome():
    assert nearest(on_cube(50, guides=[guide(lambda config: -distance(config))])) <= 1


def test_of_two_siblings_the_one_that_holds_here_is_followed(monkeypatch):
    monkeypatch.setattr(ensemble, "TECHNIQUES", [])
    proposals = on_cube(26, guides=[guide(lambda config: -distance(config)), guide()])
    assert sum(distance(proposal.config) < 7 for proposal in proposals[10:]) >= 14  # 1 at random


def test_a_sibling_with_other_ranges_carries_over_as_far_as_it_can():
    space = Space(
        {"a": Integer(5, 19), "b": Choice([2, 13, 20], ordered=True), "c": Real(0, 1), "new": Choice([*"xy"])}
    )
    sibling = [(OPTIMUM, TrialOutcome([1.0])), (dict.fromkeys("abcd", 19), TrialOutcome([2.0]))]
    config = Search(space, "bandit", 0, 1, guides=[sibling]).ask().config
    assert config in space
    assert (config["a"], config["b"], config["c"]) == (5, 13, 1.0)


@pytest.mark.parametrize(
    "useless", [[], [(OPTIMUM, TrialOutcome())] * 3, [({"z": 1}, TrialOutcome([1])), ({"z": 2}, TrialOutcome([2]))]]
)
def test_a_sibling_with_nothing_to_say_changes_nothing(useless):
    assert on_cube(9, guides=[useless]) == on_cube(9)
