import json
import math

import numpy as np
import pytest

from search_spaces.parameters import Choice, Integer, PowerOfTwo, Real, from_table, to_table
from search_spaces.scales import Scale

LISTS = [
    (Integer(2, 9, 3), [2, 5, 8]),
    (Integer(-1.0, 1.0), [-1, 0, 1]),
    (Integer(1, 4, log=True), [1, 2, 3, 4]),
    (Real(0.05, 0.3, 0.05), [0.05, 0.1, 0.15, 0.2, 0.25, 0.3]),
    (Real(2, 2), [2.0]),
    (PowerOfTwo(3, 33), [4, 8, 16, 32]),
    (Choice(["a", True, 1, 0.5]), ["a", True, 1, 0.5]),
    (Choice(np.array([8, 4]), ordered=True), [8, 4]),
]


@pytest.mark.parametrize(("parameter", "values"), LISTS)
def test_a_finite_parameter_lists_plain_values(parameter, values):
    assert repr(list(parameter.values)) == repr(values)
    assert parameter.size == len(values)
    assert all(value in parameter for value in values)
    assert not any(value in parameter for value in (7, 0.07, "b", False, None, math.nan, math.inf))
    assert from_table(json.loads(json.dumps(to_table(parameter)))) == parameter


@pytest.mark.parametrize(("parameter", "values"), LISTS)
def test_a_scale_reaches_every_value_and_no_other(parameter, values):
    scale = Scale(parameter)
    positions = np.unique(scale.position_at(np.linspace(-0.5, 1.5, 400)))
    assert [scale.value(position) for position in positions] == values
    assert [scale.position(value) for value in values] == list(scale.position_at(scale.fraction(positions)))


def test_a_grid_forgives_float_arithmetic():
    assert 0.1 + 0.2 in Real(0, 1, 0.1)
    assert 0.3001 not in Real(0, 1, 0.1)


@pytest.mark.parametrize(
    ("parameter", "middle"),
    [
        (Real(0, 10), 5),
        (Real(1e-6, 1, log=True), 1e-3),
        (Integer(100, 10**6, 2, log=True), 10**4),
        (PowerOfTwo(1, 256), 16),
    ],
)
def test_the_middle_of_a_range_follows_its_scale(parameter, middle):
    scale = Scale(parameter)
    assert scale.value(scale.position_at(0.5)) == pytest.approx(middle, rel=0.01)
    assert [scale.value(scale.position_at(end)) in parameter for end in (0.0, 1.0)] == [True, True]


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (Integer, (5, 1), "swap them"),
        (Integer, (1, 2.5), "not a whole number"),
        (Integer, (True, 3), "not a whole number"),
        (Integer, (1, 5, 0), "not positive"),
        (Integer, (1, 5, 9), "wider than the range"),
        (Integer, (0, 2**60), r"more than 2\^53"),
        (Integer, (0, 9, 1, True), "needs positive numbers"),
        (Real, (0, math.inf), "not a finite number"),
        (Real, ("0", 1), "not a finite number"),
        (Real, (1, 2, None, "yes"), "neither true nor false"),
        (PowerOfTwo, (0, 8), "start at 1"),
        (PowerOfTwo, (5, 7), "no power of two"),
        (Choice, ([],), "is empty"),
        (Choice, ("abc",), "needs a list"),
        (Choice, ([1, 1.0],), "listed twice"),
        (Choice, ([[1, 2]],), "cannot be a value"),
        (Choice, ([math.nan],), "cannot be a value"),
        (from_table, ({"kind": "int"},), "use one of"),
    ],
)
def test_a_faulty_parameter_names_its_fault(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind(*arguments)
