import itertools
import math
import pickle
import statistics
from unittest import mock

import optuna
import pytest
from optuna.testing import pytest_samplers

import autotune

optuna.logging.set_verbosity(optuna.logging.ERROR)


def study_of(seed=0, **options):
    return optuna.create_study(sampler=autotune.BanditSampler(seed), **options)


def distinct(study):
    return {frozenset(trial.params.items()) for trial in study.trials}


def bowl(trial):
    x, rate = trial.suggest_float("x", -5, 5), trial.suggest_float("rate", 1e-6, 1, log=True)
    tile, kind = trial.suggest_int("tile", 2, 64, step=2), trial.suggest_categorical("kind", ["a", None, 3])
    return (x - 1) ** 2 + (math.log10(rate) + 4) ** 2 + ((tile - 20) / 8) ** 2 + 2 * (kind is not None)


def small(trial):
    return trial.suggest_int("a", 0, 5) + trial.suggest_float("b", 0.1, 0.4, step=0.1)


def branching(trial):
    kind = trial.suggest_categorical("kind", ["plain", "tiled", "split"])
    if kind == "tiled":
        return trial.suggest_int("rows", 1, 4) * trial.suggest_categorical("columns", [8, 2, 4])
    return 5 if kind == "plain" else trial.suggest_int("parts", 1, 7)


@pytest.mark.parametrize("sign", [1, -1])
def test_it_finds_the_optimum_in_either_direction(sign):
    study = study_of(direction="minimize" if sign == 1 else "maximize")
    study.optimize(lambda trial: sign * bowl(trial), n_trials=70)
    assert sign * study.best_value < 0.05  # of 70 random trials, about one study in 200 gets there
    assert study.best_params["kind"] is None
    assert len({trial.user_attrs["proposer"] for trial in study.trials}) > 3


@pytest.mark.filterwarnings("ignore:every configuration has been tried")
@pytest.mark.parametrize("jobs", [1, 3])
def test_a_finite_space_is_tried_once_and_the_study_stops(jobs):
    study = study_of()
    study.optimize(small, n_trials=1)
    study.optimize(small, n_trials=100, n_jobs=jobs)
    assert len(distinct(study)) == 24
    assert len(study.trials) <= 24 + jobs - 1  # a thread may have begun a trial before the last one ended


@pytest.mark.parametrize("seed", range(4))
def test_conditional_parameters_cause_no_repeat(seed):
    study = study_of(seed)
    study.optimize(branching, n_trials=100)
    assert len(study.trials) == len(distinct(study)) == 1 + 12 + 7


def test_a_range_may_depend_on_another_parameter():
    def nested(trial):
        outer = trial.suggest_int("outer", 1, 30)
        return -outer + abs(trial.suggest_int("inner", 0, outer) - 12) + trial.suggest_float("x", 0, outer) / 100

    study = study_of()
    study.optimize(nested, n_trials=60)
    assert all(trial.params["inner"] <= trial.params["outer"] for trial in study.trials)
    assert study.best_value < -28


def points_of(trials):
    return sorted(tuple(trial.params.values()) for trial in trials)


def grid(**highs):
    return lambda trial: -sum(trial.suggest_int(name, 0, high) for name, high in highs.items())


@pytest.mark.parametrize("far", [10, 10**6])  # the second is too far to list the space
def test_ranges_that_depend_on_another_parameter_are_used_up_without_a_repeat(far):
    def cost(trial):
        rows = trial.suggest_int("rows", 0, 2)
        return trial.suggest_int("size", rows * far, rows * far + rows + 1) + trial.suggest_int("last", 0, 1)

    study = study_of()
    study.optimize(cost, n_trials=40)
    assert points_of(study.trials) == [
        (r, r * far + s, last) for r in range(3) for s in range(r + 2) for last in (0, 1)
    ]


@pytest.mark.parametrize(
    ("before", "trials", "after"),
    [
        ({"x": 3}, 4, {"x": 3, "y": 3}),
        ({"x": 3}, 4, {"y": 3, "x": 3}),
        ({"x": 7}, 3, {"x": 7, "y": 1}),  # no trial shows that the first three values now have a y
        ({"x": 2, "y": 2}, 5, {"x": 4, "y": 2}),
        ({"x": 2, "y": 2}, 5, {"x": 2, "y": 4}),
        ({"x": 7, "y": 2}, 8, {"x": 3, "y": 2}),
        ({"x": 2, "y": 7}, 8, {"x": 2, "y": 3}),
        ({"x": 3, "y": 3}, 8, {"x": 3}),
    ],
)
@pytest.mark.parametrize("is_reloaded", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_space_that_grows_or_narrows_is_used_up_without_a_repeat(before, trials, after, is_reloaded):
    study = study_of()
    study.optimize(grid(**before), n_trials=trials)
    study = pickle.loads(pickle.dumps(study)) if is_reloaded else study
    study.optimize(grid(**after), n_trials=100)
    inside = [
        t for t in study.trials if t.params.keys() == after.keys() and all(t.params[k] <= after[k] for k in after)
    ]
    assert points_of(inside) == list(itertools.product(*(range(high + 1) for high in after.values())))
    assert len(distinct(study)) == len(study.trials)


def test_a_narrowed_range_is_still_searched_by_the_models():
    def cost(low):
        return lambda t: abs(t.suggest_float("x", 0, 1) - 0.3) + abs(t.suggest_float("y", low, 1) - 0.2)

    study = study_of()
    study.optimize(cost(0), n_trials=12)
    study.optimize(cost(0.7), n_trials=20)
    assert statistics.median(trial.params["y"] for trial in study.trials[12:]) < 0.78  # 0.85 at random


def test_trials_that_are_being_measured_are_not_proposed_again():
    study = study_of()
    for trial in [study.ask() for _ in range(24)]:
        small(trial)
    assert len(distinct(study)) == 24
    with pytest.warns(UserWarning, match="every configuration has been tried"):
        study.tell(trial := study.ask(), small(trial))


@pytest.mark.long
def test_two_samplers_with_one_seed_share_a_database(tmp_path):
    storage = f"sqlite:///{tmp_path}/shared.db"
    studies = [study_of(study_name="s", storage=storage, load_if_exists=True) for _ in range(2)]
    for _ in range(12):
        asked = [study.ask() for study in studies]
        for study, trial, value in zip(studies, asked, list(map(small, asked)), strict=True):
            study.tell(trial, value)
    assert len(distinct(studies[0])) == 24


def test_a_seed_repeats_a_study_and_a_pickled_one_goes_on():
    first, second, other = study_of(5), study_of(5), study_of(6)
    for study in (first, second, other):
        study.optimize(small, n_trials=12)
    assert [t.params for t in first.trials] == [t.params for t in second.trials] != [t.params for t in other.trials]
    resumed = pickle.loads(pickle.dumps(first))
    resumed.optimize(small, n_trials=100)
    assert len(resumed.trials) == len(distinct(resumed)) == 24


def test_one_sampler_serves_one_study_after_another():
    sampler = autotune.BanditSampler(0)
    for _ in range(2):
        study = optuna.create_study(sampler=sampler, study_name="same")
        study.optimize(small, n_trials=100)
        assert len(study.trials) == 24


@pytest.mark.filterwarnings("ignore:Fixed parameter")
def test_enqueued_trials_run_first_and_count_as_tried():
    study = study_of()
    study.enqueue_trial({"a": 3, "b": 0.2})
    study.enqueue_trial({"a": 99, "b": 0.2})
    study.optimize(small, n_trials=100)
    assert study.trials[0].params == {"a": 3, "b": 0.2}
    assert len(study.trials) == len(distinct(study)) == 25


def test_constraints_are_respected():
    def limited(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        trial.set_constraint("disc", x * x + y * y - 0.25)
        return -x - y

    study = study_of()
    study.optimize(limited, n_trials=60)
    assert study.best_value < -0.97 * math.sqrt(0.5)


def test_several_objectives_give_a_front():
    def trade(trial):
        x, waste = trial.suggest_float("x", 0, 1), trial.suggest_float("waste", 0, 1)
        return x, math.sqrt(x) - waste

    study = study_of(directions=["minimize", "maximize"])
    study.optimize(trade, n_trials=60)
    front = [trial.params["x"] for trial in study.best_trials if trial.params["waste"] < 0.02]
    assert {int(3 * min(x, 0.99)) for x in front} == {0, 1, 2}
    assert len(front) > 15


@pytest.mark.parametrize("pruner", [optuna.pruners.MedianPruner(), optuna.pruners.HyperbandPruner(1, 4)])
def test_pruned_trials_guide_it(pruner):
    def stepped(trial):
        value = bowl(trial)
        for step in range(4):
            trial.report(value + 4 - step, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return value

    study = study_of(pruner=pruner, study_name="pruned")
    study.optimize(stepped, n_trials=70)
    assert any(trial.state == optuna.trial.TrialState.PRUNED for trial in study.trials)
    assert study.best_value < 0.3


def test_it_keeps_away_from_what_ran_out_of_memory():
    def hungry(trial):
        batch, x = trial.suggest_int("batch", 1, 1000), trial.suggest_float("x", 0, 1)
        if batch > 200:
            trial.set_user_attr("out_of_memory", True)
            raise MemoryError
        return batch * (1 - (x - 0.5) ** 2)

    study = study_of(direction="maximize")
    study.optimize(hungry, n_trials=50, catch=MemoryError)
    assert study.best_value > 190
    assert statistics.mean(trial.params["batch"] > 300 for trial in study.trials[10:]) < 0.1  # 0.7 at random


def test_unusual_studies_run():
    def odd(trial):
        trial.suggest_int("seed", 0, 2**62)
        trial.suggest_int("one", 4, 4)
        trial.suggest_categorical("limit", [1.0, math.inf])
        trial.suggest_categorical("flag", [True, False])
        return math.inf if trial.number % 3 else trial.suggest_int("size", 1, 10**6, log=True)

    study = study_of()
    study.optimize(odd, n_trials=20)
    study.optimize(lambda trial: 0.0, n_trials=2)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE"] * 22
    assert all(type(trial.params["seed"]) is int for trial in study.trials[:20])


class TestOptunasOwnSamplerTests(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: autotune.BanditSampler(0)

    @pytest.mark.filterwarnings("ignore:every configuration has been tried")
    @pytest.mark.parametrize("suggest_method_x", pytest_samplers.parametrize_suggest_method("x").args[1])
    def test_single_parameter_objective(self, sampler, suggest_method_x):
        """It wants ten trials of three choices, where this sampler stops the study, as Optuna's exhaustive ones do."""
        with mock.patch.object(optuna.Study, "stop"):
            super().test_single_parameter_objective(sampler, suggest_method_x)
