import json
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing
from types import SimpleNamespace

import pytest

import autotune
from autotune.store.writer import Store
from runners.hardware import devices
from tests.autotune.store.examples import H100, ROOT, day, fill, parameters, study
from workloads.relay import KERNEL_VERSION

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "r.db"


@pytest.fixture
def gpu(monkeypatch):
    """Stands in for what NVML lists."""
    found = SimpleNamespace(model=H100, driver="550.54", memory_bytes=80 * 2**30)
    monkeypatch.setattr(devices, "visible_gpus", lambda: [found])
    return found


def test_the_newest_winner_for_this_device_is_given(path, gpu):
    db = path
    fill(db, xs=[2], created=day(6))
    fill(db, xs=[1], created=day(5))
    fill(db, xs=[3], created=day(7), device=devices.device_model("cpu"), environment={"driver": ""})
    fill(db, xs=[4], created=day(8), device="NVIDIA H200")
    fill(db, "other", xs=[5], created=day(9))
    assert autotune.best("gross", db=db) == autotune.best("studies/gross.toml", db=db, device="gpu") == parameters(2)
    assert autotune.best("gross", db=db, device="cpu") == parameters(3)
    assert autotune.best("gross", db=db, device="nvidia  h200", nearest=True) == parameters(4)


def test_with_no_entry_the_error_says_what_there_is(path, gpu):
    with pytest.raises(LookupError, match="does not exist"):
        autotune.best("gross", db=path)
    assert not path.exists()
    with Store(path) as store:
        store.add_study(study())
    with pytest.raises(LookupError, match="no confirmed winner"):
        autotune.best("gross", db=path, nearest=True)
    fill(path, device="NVIDIA H200 NVL")
    with pytest.raises(LookupError, match="did you mean 'gross'"):
        autotune.best("gros", db=path)
    with pytest.raises(LookupError, match=f"no winner for '{H100}', only for 'NVIDIA H200 NVL'.*nearest=True"):
        autotune.best("gross", db=path)
    with pytest.raises(LookupError):
        autotune.best("gross", db=path, device="NVIDIA H200")


def test_a_gpu_that_is_not_there_has_no_entry(path, monkeypatch):
    fill(path)
    monkeypatch.setattr(devices, "visible_gpus", list)
    with pytest.raises(LookupError, match="a GPU was asked for"):
        autotune.best("gross", db=path, device="gpu")


def test_the_nearest_is_of_the_same_kind_maker_and_family_and_is_named(path, gpu):
    models = [H100, "NVIDIA A100-SXM4-80GB", "NVIDIA L4", "AMD Instinct MI250X", "AMD Instinct MI300X"]
    for x, model in enumerate(models):
        fill(path, xs=[x], device=model)
    fill(path, xs=[9], device="AMD EPYC 0000", environment={"driver": ""})
    for gpu.model, x in [("NVIDIA H200", 0), ("NVIDIA A30", 1), ("NVIDIA L40S", 2), ("AMD Instinct MI355X", 4)]:
        with pytest.warns(UserWarning, match=f"no winner for '{gpu.model}'; the nearest is for '{models[x]}'"):
            assert autotune.best("gross", db=path, nearest=True) == parameters(x)
    with pytest.warns(UserWarning, match="the nearest is for 'AMD EPYC"):
        assert autotune.best("gross", db=path, device="cpu", nearest=True) == parameters(9)


def test_another_driver_or_kernel_version_is_warned_of_at_the_callers_line(path, gpu):
    fill(path, kernel_version="0")
    fill(path, "own", kernel_version="0", workload="MyWorkload")
    assert autotune.best("own", db=path) == parameters(2)
    gpu.driver = "570.86"
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert autotune.best("gross", db=path) == parameters(2)
    driver, kernel = (str(warning.message) for warning in caught)
    assert "driver 550.54, and this machine has 570.86" in driver
    assert f"kernel version 0 of relay, and this release has {KERNEL_VERSION}" in kernel
    assert {warning.filename for warning in caught} == {__file__}


def test_a_lookup_loads_nothing_heavy(path):
    fill(path, device=devices.device_model())
    code = "import autotune, json, sys; print(json.dumps([autotune.best('gross', db=sys.argv[1]), list(sys.modules)]))"
    found, modules = json.loads(subprocess.check_output([sys.executable, "-c", code, path], cwd=ROOT))
    assert found == parameters(2)
    assert not {"optuna", "sqlalchemy", "torch", "scipy", "numba", "sklearn", "stim"} & set(modules)


def test_a_database_that_cannot_be_used_is_not_taken_for_a_missing_entry(path, gpu):
    fill(path)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE autotune_format SET version = version + 1")
    with pytest.raises(autotune.BadInput, match="newer format") as refused:
        autotune.best("gross", db=path)
    assert not isinstance(refused.value, LookupError)


def test_a_number_of_devices_may_be_any_whole_number(path, gpu):
    fill(path, xs=[2])
    assert autotune.best("gross", db=path, devices=8.0) == parameters(2)


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("gross", {"devices": 1.5}, "whole number"),
        ("gross", {"devices": True}, "whole number"),
        ("gross", {"device": 0}, "device must be"),
        (None, {}, "name or file"),
        (day, {}, "has its name, 'day'"),
    ],
)
def test_a_faulty_argument_is_named(path, name, keywords, message):
    fill(path, xs=[2])
    with pytest.raises(autotune.BadInput, match=message):
        autotune.best(name, db=path, **keywords)
