import numpy as np
import pytest

from autotune.report.importance import importance


def draw(count, **choices):
    random = np.random.default_rng(0)
    return [{name: values[random.integers(len(values))] for name, values in choices.items()} for _ in range(count)]


def test_shares_match_the_variances_of_a_known_sum():
    # The score is a number with digits a and b, so its rank is linear in them: the variances are 16 to 1.
    configs = draw(2000, a=range(4), b=["w", "x", "y", "z"], idle=[True, False])
    found = importance(configs, [4 * c["a"] + "yxzw".index(c["b"]) for c in configs], ["a", "b", "idle"])
    assert found.shares == pytest.approx({"a": 16 / 17, "b": 1 / 17, "idle": 0}, abs=0.01)
    assert found.explained == pytest.approx(1, abs=0.01)


def test_an_idle_parameter_gets_no_credit_for_the_company_it_keeps():
    configs = draw(100, a=range(8), idle=range(8)) + [{"a": 0, "idle": 5}] * 100
    assert importance(configs, [c["a"] for c in configs], ["a", "idle"]).shares["idle"] < 0.01


def test_a_condition_is_credited_rather_than_the_parameter_that_it_switches_on():
    configs = [c if c["plan"] == "split" else {"plan": "whole"} for c in draw(200, plan=["whole", "split"], k=range(4))]
    shares = importance(configs, [c["plan"] == "split" for c in configs], ["plan", "k", "never_active"]).shares
    assert shares == pytest.approx({"plan": 1, "k": 0, "never_active": 0}, abs=0.01)


def test_noise_explains_next_to_nothing():
    configs = draw(120, a=range(50), b=range(50), c=range(50))
    assert importance(configs, np.random.default_rng(1).normal(size=120), ["a", "b", "c"]).explained < 0.12


@pytest.mark.parametrize("scores", [[], [1, 2, 3, 4], [1] * 40])
def test_too_few_or_equal_trials_say_nothing(scores):
    assert importance(draw(len(scores), a=range(9), b=range(9)), scores, ["a", "b"]) is None
