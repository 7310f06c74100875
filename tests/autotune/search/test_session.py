"""What holds for every sampler, whatever it is told."""

import itertools
import logging
import math
import random
import statistics
import sys

import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.search.ensemble import Ensemble
from autotune.search.outcome import TrialOutcome
from autotune.search.samplers import SAMPLERS
from autotune.search.session import Search
from search_spaces.parameters import Choice, Integer, PowerOfTwo, Real
from search_spaces.space import Space, config_key
from workloads.errors import BadInput

SPACE = Space(
    {"engine": Choice(["plain", "staged"]), "depth": Integer(1, 4), "block": PowerOfTwo(8, 128), "pinned": Choice([7])},
    {"depth": "engine == 'staged'"},
    ["block * depth <= 256"],
)
VALID = [{"engine": "plain", "block": 2**power, "pinned": 7} for power in range(3, 8)]
VALID += [c | {"engine": "staged", "depth": d} for c in VALID for d in range(1, 5) if c["block"] * d <= 256]
KINDS = [
    Integer(-2, 2),
    Integer(1, 6, log=True),
    Real(-0.1, 0.1, 0.1),
    PowerOfTwo(1, 8),
    Choice([3, 1, 2]),
    Choice([2]),
]
EVERY_SAMPLER = [pytest.param(name, marks=[pytest.mark.long] if name == "gp" else []) for name in SAMPLERS]


def any_outcome(rng, objectives=1):
    scores = [rng.choice([rng.gauss(0, 1), rng.gauss(0, 1), 0.0, math.inf]) for _ in range(objectives)]
    usual = [TrialOutcome(scores)] * 4
    return rng.choice(
        [*usual, TrialOutcome(scores, 0.5), TrialOutcome(), TrialOutcome([math.nan]), TrialOutcome(out_of_memory=True)]
    )


def exhaust(search, at_once=1, objectives=1, limit=1000):
    """Every proposal, with `at_once` of them being measured at a time and finishing in any order."""
    rng, asked, pending = random.Random(0), [], []
    for proposal in itertools.islice(iter(search.ask, None), limit):
        asked.append(proposal.config)
        pending.append(proposal)
        if len(pending) == at_once:
            done = pending.pop(rng.randrange(at_once))
            search.tell(done.config, any_outcome(rng, objectives), done.proposer)
    return asked


def assert_once_each(asked, expected):
    assert set(map(config_key, asked)) == set(map(config_key, expected))
    assert len(asked) == len(expected)


@pytest.mark.parametrize("at_once", [1, 4])
@pytest.mark.parametrize("sampler", EVERY_SAMPLER)
def test_the_default_runs_first_then_every_valid_point_once(sampler, at_once):
    search = Search(SPACE, sampler, 0, 1, default=VALID[2] | {"depth": 3})
    assert not search.used_up
    asked = exhaust(search, at_once)
    assert asked[0] == VALID[2]
    assert_once_each(asked, VALID)
    assert search.used_up


@settings(max_examples=12)
@given(
    st.tuples(*[st.sampled_from(KINDS)] * 3),
    st.sampled_from([("true", lambda a: True), ("a > 1", lambda a: a > 1)]),
    st.sampled_from([("a != b", lambda a, b: a != b), ("a + b < 5", lambda a, b: a + b < 5)]),
    st.integers(1, 3),
    st.integers(1, 3),
)
def test_the_bandit_uses_up_any_small_space(kinds, condition, constraint, at_once, objectives):
    space = Space(dict(zip("abc", kinds, strict=True)), {"c": condition[0]}, [constraint[0]])
    pairs = [{"a": a, "b": b} for a in kinds[0].values for b in kinds[1].values if constraint[1](a, b)]
    expected = [pair for pair in pairs if not condition[1](pair["a"])]
    expected += [pair | {"c": c} for pair in pairs if condition[1](pair["a"]) for c in kinds[2].values]
    assert_once_each(exhaust(Search(space, "bandit", 0, objectives), at_once, objectives), expected)


@pytest.mark.parametrize("sampler", ["bandit", "random", "grid"])
def test_a_sliver_of_a_space_too_large_to_list_is_used_up(sampler):
    space = Space(dict.fromkeys("abc", Integer(1, 60)), constraints=["a + b <= 4", "c == a * b or c == 60"])
    pairs = [(a, b) for a in range(1, 4) for b in range(1, 5 - a)]
    expected = [{"a": a, "b": b, "c": c} for a, b in pairs for c in (a * b, 60)]
    assert_once_each(exhaust(Search(space, sampler, 0, 1)), expected)


@pytest.mark.parametrize("sampler", ["bandit", "tpe", "cmaes", "nsga2", "random"])
def test_continuous_proposals_are_new_and_valid(sampler):
    ranges = {"low": Real(-1, 1), "high": Real(1e-3, 1, log=True), "count": Integer(1, 10**12, log=True)}
    asked = exhaust(Search(Space(ranges, {"count": "low > 0"}, ["low < high"]), sampler, 0, 1), at_once=3, limit=30)
    assert len(set(map(config_key, asked))) == 30
    assert all(
        -1 <= c["low"] < c["high"] and 1e-3 <= c["high"] <= 1 and ("count" in c) == (c["low"] > 0) for c in asked
    )


@pytest.mark.parametrize("sampler", EVERY_SAMPLER)
def test_a_resumed_search_skips_what_was_tried(sampler):
    search = Search(SPACE, sampler, 0, 1, default=VALID[0])
    for score, config in enumerate([*VALID[:11], VALID[0] | {"block": 999}]):
        search.tell(config, TrialOutcome([score]), "a technique that is gone")
    assert_once_each(exhaust(search), VALID[11:])


@pytest.mark.parametrize("sampler", ["bandit", "tpe", "cmaes", "nsga2", "random"])
def test_a_seed_decides_the_order(sampler):
    first, again, other = (exhaust(Search(SPACE, sampler, seed, 1), limit=12) for seed in (-1, -1, 2))
    assert first == again != other


@pytest.mark.parametrize("sampler", EVERY_SAMPLER)
def test_a_space_of_one_point_or_of_none(sampler):
    assert exhaust(Search(Space({}), sampler, 0, 1)) == [{}]
    assert exhaust(Search(Space({"a": Choice([1])}), sampler, 0, 1, default={"a": 2})) == [{"a": 1}]
    assert exhaust(Search(Space({"a": Integer(1, 3)}, constraints=["a > 3"]), sampler, 0, 1)) == []


FACTORIES = """
import optuna

def small_population(seed): return optuna.samplers.NSGAIISampler(population_size=4, seed=seed)
def unseeded(): return optuna.samplers.BruteForceSampler(seed=0)
def nothing(): pass
made = unseeded()

class Wild(optuna.samplers.QMCSampler):
    def sample_relative(self, *_): return {}
    def sample_independent(self, study, trial, name, distribution): return "plain" if name == "engine" else 99

class Broken(optuna.samplers.RandomSampler):
    def sample_independent(self, *_): return 1 / 0
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine.py").write_text(FACTORIES)
    return tmp_path


@pytest.mark.parametrize(
    "sampler", ["mine:small_population", "mine:unseeded", "mine:Wild", "optuna.samplers:QMCSampler"]
)
def test_a_factorys_sampler_keeps_the_guarantees(folder, sampler):
    search = Search(SPACE, sampler, 0, 1, folder=folder)
    for score, config in enumerate(VALID[:5]):
        search.tell(config, TrialOutcome([score]), "stored")
    assert_once_each(exhaust(search, at_once=2), VALID[5:])


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        ("bandti", "did you mean 'bandit'"),
        (optuna.samplers.TPESampler, "an Optuna sampler object"),
        ("grid", "give x a step"),
        ("cmaes", "'cmaes': it takes one objective"),
        ("gp", r"torch is not installed.*pip install '.\[gp\]'"),
        ("mine:small_populaton", "did you mean 'small_population'"),
        ("mine:nothing", "it returned None"),
        ("mine:made", "it cannot be called"),
        ("mine:Broken", "'mine:Broken': it raised ZeroDivisionError"),
    ],
)
def test_a_sampler_that_cannot_serve_says_why(folder, monkeypatch, sampler, message):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(BadInput, match=message):
        Search(Space({"x": Real(0, 1)}), sampler, 0, 2, folder=folder).ask()


def test_a_sampler_sees_ranges_as_they_are_and_ordered_lists_by_rank():
    kinds = {"n": Integer(2, 50, 4), "x": Real(1, 9, log=True), "c": Choice(["a", "b"]), "p": PowerOfTwo(8, 128)}
    kinds |= {"step": Real(0, 1, 0.05), "mixed": Choice([1, True]), "huge": Integer(2**60, 2**60 + 9)}
    fixed = {"n": 10, "x": 2.5, "c": "b", "p": 3, "step": 4, "mixed": 2, "huge": 2}
    with pytest.warns(optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.PartialFixedSampler(fixed, optuna.samplers.RandomSampler())
    search = Search(Space(kinds), sampler, 0, 1)
    first, second = search.ask(), search.ask()
    expected = fixed | {"p": 32, "step": 0.15, "mixed": True, "huge": 2**60 + 1}
    assert (config_key(first.config), first.proposer) == (config_key(expected), "PartialFixedSampler")
    assert second.proposer == "nearest" and 0 < abs(second.config["x"] - 2.5) < 0.05


def descend(search, trials, limit=math.inf):
    """Returns the trials of a search for (0.2, 0.7), where x + y above `limit` misses a requirement."""
    told = []
    for proposal in itertools.islice(iter(search.ask, None), trials):
        x, y = proposal.config["x"], proposal.config["y"]
        told.append((proposal.config, TrialOutcome([math.dist((x, y), (0.2, 0.7))], max(0, x + y - limit)), ""))
        search.tell(*told[-1])
    return told


@pytest.mark.parametrize(
    "sampler", ["tpe", "cmaes", "mine:small_population", pytest.param("gp", marks=pytest.mark.long)]
)
def test_a_sampler_learns_from_scores_and_requirements(folder, sampler):
    search = Search(Space({"x": Real(0, 1), "y": Real(0, 1)}), sampler, 0, 1, folder=folder)
    last = [outcome for _, outcome, _ in descend(search, 30 if sampler == "gp" else 80, limit=0.7)[-20:]]
    assert statistics.median(each.scores[0] for each in last) < 0.35  # 0.5 at random
    assert sum(not each.violation for each in last) > 8  # 5 at random


@pytest.mark.parametrize(("sampler", "stop"), [("cmaes", 15), ("mine:small_population", 15), ("tpe", 5)])
def test_a_resumed_sampler_goes_on_as_if_it_had_not_stopped(folder, sampler, stop):
    space, default = Space({"x": Real(0, 1), "y": Real(0, 1)}), {"x": 0.5, "y": 0.5}
    unbroken, resumed = (Search(space, sampler, 0, 1, default, folder=folder) for _ in range(2))
    trials = descend(unbroken, stop + 8)
    for trial in trials[:stop]:
        resumed.tell(*trial)
    assert descend(resumed, 8) == trials[stop:]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sampler", ["bandit", "cmaes"])  # the second complains of a choice that has no order
def test_optuna_says_nothing_and_keeps_its_verbosity(monkeypatch, caplog, sampler):
    monkeypatch.setattr(logging.getLogger("optuna"), "propagate", True)
    with caplog.at_level(logging.DEBUG, "optuna"):
        exhaust(Search(SPACE, sampler, 0, 1), limit=8)
        assert (caplog.messages, optuna.logging.get_verbosity()) == ([], logging.DEBUG)


def test_the_bandit_reads_each_trial_once_and_is_told_all_of_it(monkeypatch):
    seen = []
    monkeypatch.setattr(Ensemble, "observe", lambda self, point, outcome, proposer: seen.append((outcome, proposer)))
    search = Search(SPACE, "bandit", 0, 1)
    told = [(TrialOutcome([2.0], 0.5, seconds=3.0), "a"), (TrialOutcome(out_of_memory=True, seconds=1.0), "b")]
    for outcome, proposer in told:
        search.tell(search.ask().config, outcome, proposer)
    search.ask()
    assert seen == told


@pytest.mark.parametrize(("spacing", "kept"), [(0.0, False), (0.05, True)])
def test_a_spacing_keeps_proposals_from_repeating_a_real_number_nearly(spacing, kept):
    search, points = Search(Space({"x": Real(0, 1), "y": Real(0, 1)}), "bandit", 0, 1, spacing=spacing), []
    for _ in range(25):
        proposal = search.ask()
        points.append(point := (proposal.config["x"], proposal.config["y"]))
        search.tell(proposal.config, TrialOutcome([math.dist(point, (0.3, 0.6))]), proposal.proposer)
    gaps = [max(abs(x - a), abs(y - b)) for n, (x, y) in enumerate(points) if n >= 6 for a, b in points[:n]]
    assert (min(gaps) > 0.05) == kept
