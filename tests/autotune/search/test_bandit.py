import pytest

from autotune.search.bandit import WINDOW, Bandit


def shares(bandit, trials, improves=lambda name: False):
    names = []
    for _ in range(trials):
        names.append(name := bandit.preference()[0])
        bandit.record(name, improves(name))
    return {name: names.count(name) / trials for name in "ab"}


def test_the_bandit_keeps_the_shares_until_a_technique_improves():
    bandit = Bandit({"a": 4, "b": 1})
    assert shares(bandit, 200)["a"] == pytest.approx(0.8, abs=0.03)
    assert shares(bandit, WINDOW, lambda name: name == "b")["b"] > 0.7
    shares(bandit, 2 * WINDOW)
    assert shares(bandit, 200)["a"] == pytest.approx(0.8, abs=0.05)


def test_the_bandit_prefers_the_more_recent_success_and_the_less_busy():
    bandit = Bandit({"a": 1, "b": 1})
    for name, improved in [("a", True), ("a", False), ("b", False), ("b", True)]:
        bandit.record(name, improved)
    assert bandit.preference() == ["b", "a"]
    assert bandit.preference(pending="bbb") == ["a", "b"]
