"""`nearest` over the sizes of problems."""

import warnings

import pytest

import autotune
from tests.autotune.store.examples import H100, fill, parameters

H200 = "NVIDIA H200"


def tuned(x, device=H100, **problem):
    fill(None, "gemm", xs=[x], device=device, definition={"problem": problem})


def nearest(device=H100, **where):
    return autotune.best("gemm", where=where, device=device, nearest=True)


@pytest.fixture
def sizes():
    for x, n in enumerate([100, 400, 10_000], 1):
        tuned(x, n=n, layout="rows")
    tuned(4, n=300, layout="columns")
    tuned(5, H200, n=1500, layout="rows")


@pytest.mark.parametrize(("n", "x"), [(1, 1), (199, 1), (200, 2), (1500, 2), (2500, 3), (1e9, 3)])
def test_the_nearest_is_by_ratio_on_this_model_and_a_tie_takes_the_larger(sizes, n, x):
    with pytest.warns(UserWarning, match="has no winner for n=.*; the nearest is for n="):
        assert nearest(n=n, layout="rows") == parameters(x)


def test_an_exact_winner_comes_without_a_warning_and_texts_must_match(sizes):
    with warnings.catch_warnings(action="error"):
        assert nearest(n=400) == parameters(2)
    for where in ({"n": 400, "layout": "tiles"}, {"n": 0}, {"n": -400}):
        with pytest.raises(LookupError, match="has no winner for"):
            nearest(**where)
    with pytest.raises(LookupError, match="take the nearest with nearest=True"):
        autotune.best("gemm", where={"n": 500}, device=H100)


def test_the_model_and_the_problem_may_both_be_the_nearest(sizes, cli):
    with pytest.warns(UserWarning, match="the nearest is for") as caught:
        assert nearest(H200, n=500, layout="columns") == parameters(4)
    assert len(caught) == 2
    printed = cli("best", "gemm", "--where", "n=9000", "--nearest", "--device-model", H100, "--format", "toml")
    assert f"batch_size = {parameters(3)['batch_size']}" in printed.out
    assert "the nearest is for n=10000" in printed.err


def test_shapes_count_on_every_axis_and_another_goal_stays_a_choice():
    tuned(1, shape=[64, 4096])
    tuned(2, shape=[512, 512])
    with pytest.warns(UserWarning, match="the nearest"):
        assert nearest(shape=(100, 700)) == parameters(2)
    fill(None, "gemm", xs=[3], objectives={"joules": "minimize"}, definition={"problem": {"shape": [8, 8]}})
    with pytest.raises(LookupError, match="2 different questions"):
        nearest(shape=[100, 700])
