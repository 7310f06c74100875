"""The shipped contract test: every workload passes it, and a faulty one does not."""

import random
import shutil

import pytest

import autotune
from tests.autotune.studying import TOYS


@pytest.mark.parametrize("name", ["relay", "tensor_network", "sci", "command", "tests.autotune.toys:Coin"])
def test_a_workload_keeps_the_contract(name):
    autotune.check_workload(name, device="cpu")


@pytest.mark.parametrize(
    ("metrics", "breach"),
    [(lambda: {"cost": random.random()}, "on equal inputs"), (lambda: {"cost": 1, "more": 2}, "undeclared")],
)
def test_a_breach_is_found(metrics, breach):
    class Faulty(autotune.Workload):
        def describe(self, hardware):
            return autotune.Description({}, {"cost": autotune.Metric("exact")}, "cost")

        def measure(self, rank, config, inputs, effort):
            return autotune.Sample(metrics())

    with pytest.raises(AssertionError, match=breach):
        autotune.check_workload(Faulty)


def test_a_workload_is_found_by_its_entry_point(cli, tmp_path, monkeypatch):
    (info := tmp_path / "site" / "plugin-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[qhpc_autotune.workloads]\nbowl = bowl_plugin:Bowl\n")
    shutil.copy(TOYS, info.parent / "bowl_plugin.py")
    monkeypatch.syspath_prepend(info.parent)
    (tmp_path / "s.toml").write_text('workload = "bowl"')
    assert cli("measure", "s.toml", "--json")["metrics"]["cost"] == 41
