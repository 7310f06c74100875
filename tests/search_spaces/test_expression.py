import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from search_spaces.expression import Expression

AS_IN_PYTHON = {
    "a * b + 1 <= 12": lambda a, b: a * b + 1 <= 12,
    "-3 < a - b < 4": lambda a, b: -3 < a - b < 4,
    "a % 4 == 0 or not b > 2": lambda a, b: a % 4 == 0 or not b > 2,
    "a // 3 != b / 2 and a ** 2 >= b": lambda a, b: a // 3 != b / 2 and a**2 >= b,
    "max(a, b, 0) > abs(min(a, -b))": lambda a, b: max(a, b, 0) > abs(min(a, -b)),
    "a in [1, 2, b] or b not in (0, 3)": lambda a, b: a in [1, 2, b] or b not in (0, 3),
    " (a > 0)\n == TRUE": lambda a, b: a > 0,
}


@given(st.integers(-9, 9), st.integers(-9, 9))
def test_it_agrees_with_python_and_is_violated_only_where_it_fails(a, b):
    for text, expected in AS_IN_PYTHON.items():
        expression, values = Expression(text), {"a": a, "b": b}
        assert expression.holds(values) == expected(a, b) == (expression.violation(values) == 0), text


def test_a_violation_is_a_fraction_of_the_limit():
    for text in ("bytes <= 40e9", "40e9 >= bytes", "not bytes > 40e9", "bytes < 40e9 or bytes > 900e9"):
        assert Expression(text).violation({"bytes": 50e9}) == pytest.approx(0.25)
    assert 0 < Expression("a < 1").violation({"a": 1}) < 1e-6


def test_names_leave_out_functions_and_truths_and_survive_pickling():
    expression = pickle.loads(pickle.dumps(Expression("max(a, b) > 1 and fused == true")))
    assert expression.names == {"a", "b", "fused"}
    assert expression.holds({"a": 0, "b": 2, "fused": True})


def test_a_missing_name_matters_only_where_nothing_else_decides():
    expression = Expression("depth > 2 or engine == 'plain'")
    assert expression.holds({"engine": "plain"})
    with pytest.raises(KeyError):
        expression.holds({"engine": "staged"})


@pytest.mark.parametrize("text", ["1 / a > 0", "(a - 1) ** 0.5 > 0", "(a + 9) ** 9 ** 9 > 0"])
def test_arithmetic_without_an_answer_does_not_hold(text):
    assert Expression(text).violation({"a": 0}) == 1


def test_text_is_not_multiplied():
    with pytest.raises(ValueError, match="mixes text and numbers, with a = 'x'"):
        Expression("a * 3 == 'xxx'").holds({"a": "x"})


def test_code_is_not_run(tmp_path):
    with pytest.raises(ValueError, match="not allowed"):
        Expression(f"open({str(tmp_path / 'made')!r}, 'w') == a")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.real > 1", "not allowed"),
        ("a[0] > 1", "not allowed"),
        ("(lambda: 1)() > a", "not allowed"),
        ("a = 1", "compare with =="),
        ("a < 40GB", "write 40GB as 40e9"),
        ("a < 1,5", "stray comma"),
        ("a > 1 && b > 1", "write 'and'"),
        ("(a > 1) | (b > 1)", "write 'or'"),
        ("a < 2 ^ 10", "write **"),
        ("a ≤ 3", "write <="),
        ("a + 1", "not a condition"),
        ("a in 3", "needs a list"),
        ("min(a) > 1", "two or more"),
        ("a < 1 / 0", "division by zero"),
        ("a < 9 ** 9 ** 9", "a power is above"),
        ("", "cannot be read"),
        (3, "is a text"),
        pytest.param("-" * 200 + "a > 1", "nests deeper than 100", id="deep"),
        pytest.param("a > 1 and " * 500 + "true", "the limit is 4,000", id="long"),
    ],
)
def test_faulty_text_is_refused_with_the_cure(text, message):
    with pytest.raises(ValueError) as refusal:
        Expression(text)
    assert message in str(refusal.value)
