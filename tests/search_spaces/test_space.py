import itertools
import math
import random

import numpy as np
import pytest

from search_spaces.neighbourhoods import jitter, mutate, one_change
from search_spaces.parameters import Choice, Integer, PowerOfTwo, Real
from search_spaces.space import Space, TooLarge, config_key

# Listed so that each conditional parameter stands before the one that it depends on.
PARAMETERS = {"unroll": Choice([False, True]), "depth": Integer(1, 4), "engine": Choice(["plain", "staged"])}
PARAMETERS["block"] = PowerOfTwo(8, 64)
SPACE = Space(PARAMETERS, {"unroll": "depth > 2", "depth": "engine == 'staged'"}, ["block * depth <= 96", "block > 8"])
VALID = [
    *({"engine": "plain", "block": block} for block in (16, 32, 64)),
    *({"engine": "staged", "block": b, "depth": d} for b, d in [(16, 1), (16, 2), (32, 1), (32, 2), (64, 1)]),
    *(
        {"engine": "staged", "block": block, "depth": depth, "unroll": unroll}
        for block, depth in [(16, 3), (16, 4), (32, 3)]
        for unroll in (False, True)
    ),
]


def keys(configs):
    return set(map(config_key, configs))


def test_walking_drawing_testing_and_arrays_agree_on_what_is_valid():
    every = [
        dict(zip(PARAMETERS, row, strict=True)) for row in itertools.product(*(p.values for p in PARAMETERS.values()))
    ]
    rng, coordinates = random.Random(0), SPACE.coordinates
    settled = coordinates.apply_conditions(coordinates.points(every), np.random.default_rng(0))
    assert len(list(SPACE.walk())) == len(VALID) == SPACE.size <= SPACE.size_bound
    assert keys(SPACE.walk()) == keys(VALID)
    assert keys(SPACE.draw(rng) for _ in range(600)) == keys(VALID)
    assert keys(SPACE.active(config) for config in every if config in SPACE) == keys(VALID)
    assert keys(map(coordinates.config, settled[coordinates.valid(settled)])) == keys(VALID)


def test_arrays_of_a_space_too_large_to_list_obey_the_same_rules():
    conditions = {name: condition.text for name, condition in SPACE.conditions.items()}
    space = Space(PARAMETERS | {"x": Real(0, 1)}, conditions, [c.text for c in SPACE.constraints])
    rng, coordinates = np.random.default_rng(0), space.coordinates
    points = coordinates.apply_conditions(coordinates.uniform(rng, 2000), rng)
    configs = map(coordinates.config, points[coordinates.valid(points)])
    assert keys({name: value for name, value in config.items() if name != "x"} for config in configs) == keys(VALID)


@pytest.mark.parametrize(
    "config",
    [
        {"engine": "plain"},
        {"engine": "staged", "block": 16},
        {"engine": "plain", "block": 24},
        {"engine": "plain", "block": 16, "other": 1},
        {"engine": "staged", "block": 16, "depth": 3, "unroll": 1},
    ],
)
def test_a_configuration_needs_exactly_its_own_parameters_and_values(config):
    assert config not in SPACE


def test_listed_points_are_narrowed_by_ranges_and_constraints():
    points = [{"a": a, "b": b} for a, b in [(1, 1), (1, 1), (2, 3), (3, 2), (9, 9)]]
    space = Space({"a": Integer(1, 3), "b": Integer(1, 3)}, constraints=["a <= b"], points=points)
    assert list(space.walk()) == points[1:3]
    assert {"a": 1, "b": 2} not in space


def test_a_needle_is_drawn_from_a_vast_space():
    space = Space(dict.fromkeys("abc", Integer(1, 10**4)), constraints=["a + b + c <= 12", "a > b"])
    rng = random.Random(0)
    drawn = [config for _ in range(10) if (config := space.draw(rng))]
    assert len(drawn) >= 5
    assert all(sum(config.values()) <= 12 and config["a"] > config["b"] for config in drawn)
    assert not space.is_empty()


@pytest.mark.parametrize("parameter", [Integer(1, 9), Real(1, 9)])
def test_an_empty_space_is_recognised(parameter):
    assert Space({"a": parameter}, constraints=["a > 9"]).is_empty()


def test_a_walk_gives_up_where_it_is_told_to():
    space = Space(dict.fromkeys("abc", Integer(1, 10**4)))
    with pytest.raises(TooLarge):
        list(space.walk(100))
    assert space.size_bound == 10**12
    assert Space({"x": Real(0, 1)}).size_bound == math.inf


@pytest.mark.parametrize(
    ("conditions", "constraints", "message"),
    [
        ({"c": "a > 1"}, [], "c has a condition but is not a parameter"),
        ({}, ["a < c"], "names c, which is not a parameter; the parameters are a, b"),
        ({"a": "b > 1", "b": "a > 1"}, [], "in a circle"),
    ],
)
def test_a_faulty_space_names_its_fault(conditions, constraints, message):
    with pytest.raises(ValueError, match=message):
        Space(dict.fromkeys("ab", Integer(1, 3)), conditions, constraints)


def test_neighbours_stay_in_range_and_change_what_they_should():
    space = Space({"x": Real(1e-3, 1, log=True), "n": Integer(0, 10**6), "kind": Choice([*"abc"]), "one": Choice([7])})
    rng, coordinates = np.random.default_rng(0), space.coordinates
    points = coordinates.points([{"x": 1.0, "n": 500, "kind": "b", "one": 7}] * 200)
    near, shaken = one_change(coordinates, points[0], rng), jitter(coordinates, points, rng)
    mutants = mutate(coordinates, points, rng, changes=1)
    assert all(coordinates.config(point) in space for point in (*near, *shaken, *mutants))
    assert (near != points[0]).sum(axis=1).max() == 1
    assert {499, 501} <= set(near[:, 1]) and set(near[:, 2]) == {0, 1, 2}
    assert list((shaken != points).any(axis=0)) == [True, True, False, False]
    assert 0.7 < (mutants != points).sum(axis=1).mean() < 1.1


def test_a_parameter_is_never_active_only_if_no_configuration_has_it():
    parameters = {"pin": Choice([1]), "late": Choice([1])} | {name: Integer(0, 1) for name in "abcde"}
    conditions = {"a": "pin > 1", "b": "a == 1", "c": "pin == 1", "late": "c == 1", "d": "late == 1", "e": "false"}
    space = Space(parameters, conditions)
    assert set(space.never_active()) == parameters.keys() - set().union(*space.walk()) == {"a", "b", "e"}
