import math
import random

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages._rdb.models import BaseModel

from autotune.store import optuna_schema
from autotune.store.writer import Store
from search_spaces.parameters import Choice, Integer, PowerOfTwo, Real, to_table
from tests.autotune.store.examples import day, fill, parameters, run_trial, study


@pytest.fixture
def storage(db):
    """Optuna on our database, opened as optuna-dashboard opens it."""
    Store(db).close()
    url = (
        db.replace("postgresql:", "postgresql+psycopg:") + "&client_encoding=utf8" if "://" in db else f"sqlite:///{db}"
    )
    opened = optuna.storages.RDBStorage(url, skip_table_creation=True)
    yield opened
    opened.remove_session()
    opened.engine.dispose()


def test_our_copy_of_the_schema_is_the_installed_optunas():
    def shape(metadata):
        return {name: {c.name: str(c.type) for c in table.columns} for name, table in metadata.tables.items()}

    ours = shape(optuna_schema.metadata)
    del ours["alembic_version"]
    assert ours == shape(BaseModel.metadata)
    assert optuna.storages.RDBStorage("sqlite://").get_head_version() == optuna_schema.REVISION


def test_optuna_sees_every_trial_and_the_best_that_meets_the_requirements(db, storage):
    owner = fill(db, require=["peak_memory_bytes < 1e9"])
    with Store(db) as store:
        run_trial(store, owner, 50, violation=0.5)
        run_trial(store, owner, 4, state="pruned")
        run_trial(store, owner, 5, state="failed", metrics={}, cause="crash", error="signal 11")
        store.start_trial(owner.id, parameters(6), "random", day(2))
    seen = optuna.load_study(study_name="gross", storage=storage)
    assert [t.state.name for t in seen.trials] == [*["COMPLETE"] * 4, "PRUNED", "FAIL", "RUNNING"]
    assert [t.params for t in seen.trials] == [parameters(x) for x in (0, 1, 2, 50, 4, 5, 6)]
    assert (seen.best_trial.number, seen.best_value, seen.metric_names) == (2, 102.0, ["shots_per_second"])
    assert seen.trials[5].user_attrs == {"proposer": "random", "cause": "crash", "error": "signal 11"}
    assert seen.trials[0].duration.days == 1


def test_optuna_sees_each_kind_of_parameter_and_several_objectives(db, storage):
    space = {"i": Integer(2, 10, step=4), "r": Real(0.1, 10, log=True), "c": Choice([1, "a", True]), "o": Integer(1, 3)}
    owner = study(space={k: to_table(p) for k, p in space.items()}, objectives={"a": "minimize", "b": "maximize"})
    config = {"i": 6, "r": 0.5, "c": "a", "o": 7}
    with Store(db) as store:
        store.add_study(owner)
        run_trial(store, owner, 0, parameters=config, metrics={"a": 1.0, "b": math.inf})
    (seen,) = optuna.load_study(study_name="gross", storage=storage).best_trials
    assert (seen.params, seen.values) == (config, [1.0, math.inf])
    assert seen.distributions == {
        "i": IntDistribution(2, 10, step=4),
        "r": FloatDistribution(0.1, 10, log=True),
        "c": CategoricalDistribution([1, "a", True]),
        "o": IntDistribution(1, 7),
    }


def test_siblings_get_names_of_their_own(db, storage):
    fill(db)
    fill(db, device="AMD Instinct MI300X")
    assert optuna.get_all_study_names(storage) == ["gross", "gross #2 (AMD Instinct MI300X)"]


def test_a_study_deleted_in_the_dashboard_comes_back_whole(db, storage):
    owner = fill(db)
    optuna.delete_study(study_name="gross", storage=storage)
    with Store(db) as store:
        run_trial(store, owner, 3)
    assert [t.value for t in optuna.load_study(study_name="gross", storage=storage).trials] == [100, 101, 102, 103]


def test_optunas_plots_and_importances_see_every_parameter_of_a_study_whose_ranges_grew(tmp_path):
    space = {"batch": Choice([16, 32], True), "tile": PowerOfTwo(1, 4), "noise": Real(0, 1, 0.25), "odd": Integer(0, 3)}
    owner = study(space={k: to_table(p) for k, p in space.items()}, objectives={"cost": "minimize"})
    rng, configs = random.Random(0), []
    with Store(tmp_path / "autotune.db") as store:
        store.add_study(owner)
        for number in range(24):
            config = {name: rng.choice(parameter.values) for name, parameter in space.items()}
            config |= {12: {"batch": 64}, 13: {"tile": 8}}.get(number, {})
            if config["tile"] == 1:
                del config["odd"]  # inactive
            run_trial(store, owner, 0, parameters=config, metrics={"cost": 10.0 * config["batch"] + config["tile"]})
            configs.append(config)
    seen = optuna.load_study(study_name="gross", storage=f"sqlite:///{tmp_path}/autotune.db")
    assert [trial.params for trial in seen.trials] == configs
    fanova = optuna.importance.FanovaImportanceEvaluator(n_trees=4, seed=0)
    shares = optuna.importance.get_param_importances(seen, evaluator=fanova)
    assert max(shares, key=shares.get) == "batch" and "tile" in shares
    plots = optuna.visualization
    assert list(plots.plot_optimization_history(seen).data[0].y) == [10.0 * c["batch"] + c["tile"] for c in configs]
    assert list(plots.plot_slice(seen, ["tile"]).data[0].x) == [config["tile"] for config in configs]
    assert set(plots.plot_param_importances(seen).data[0].y) == space.keys()
    for plot in (plots.plot_contour, plots.plot_parallel_coordinate, plots.plot_rank):
        assert plot(seen, ["batch", "odd"]).data
