import os

import pytest

from runners.hardware import affinity, cgroups
from runners.hardware.devices import local_devices
from runners.launch.launcher import Launcher
from tests.runners.conftest import write_tree


def test_only_a_team_that_fills_the_mask_is_pinned(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {4, 6})
    first, second = Launcher(device="cpu").take(2)
    assert [affinity.affinity_of(device, 2).cores for device in (first, second)] == [{4}, {6}]
    assert affinity.affinity_of(first, 1).cores == affinity.affinity_of(first, 3).cores == {4, 6}


@pytest.mark.parametrize(
    ("mask", "wanted"),
    [
        (range(8), [{2, 6}, {3, 7}, {0, 4}, {1, 5}]),
        ([0, 1, 4, 5], [{0}, {4}, {1}, {5}]),  # the job has no core near the first two
    ],
)
def test_gpus_get_whole_cores_near_them(nvidia_node, monkeypatch, tmp_path, mask, wanted):
    nvidia_node({}, {}, {}, {})
    near = ["2-3,6-7\n"] * 2 + ["0-1,4-5\n"] * 2
    write_tree(tmp_path, {f"bus/pci/devices/0000:0{bus}:00.0/local_cpulist": near[bus] for bus in range(4)})
    siblings = "devices/system/cpu/cpu{}/topology/thread_siblings_list"
    write_tree(tmp_path, {siblings.format(cpu): f"{cpu % 4},{cpu % 4 + 4}\n" for cpu in range(8)})
    monkeypatch.setattr(affinity, "SYSFS", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "none")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(mask))
    found = [affinity.affinity_of(device, 4) for device in local_devices()]
    assert [share.cores for share in found] == wanted
    assert [share.threads for share in found] == [len(cores) for cores in wanted]
