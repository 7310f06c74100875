import os

import pytest

from runners.hardware import cgroups
from runners.hardware.devices import local_hardware
from tests.runners.conftest import write_tree

V2 = {
    "self": "0::/job/step\n",
    "job/step/cpu.max": "max 100000\n",
    "job/step/memory.max": "max\n",
    "job/cpu.max": "350000 100000\n",
    "job/memory.max": "3000\n",
    "job/memory.stat": "anon 900\nfile 1500\nshmem 100\n",
}


V1 = {
    "self": "5:memory:/job\n4:cpu,cpuacct:/docker/not-mounted-here\n3:cpuset:/\n0::/\n",
    "cpu/cpu.cfs_quota_us": "350000\n",
    "cpu/cpu.cfs_period_us": "100000\n",
    "memory/memory.limit_in_bytes": "9223372036854771712\n",
    "memory/job/memory.limit_in_bytes": "3000\n",
    "memory/job/memory.stat": "total_rss 900\ntotal_cache 1500\ntotal_shmem 100\n",
}


@pytest.mark.parametrize("files", [V1, V2], ids=["v1", "v2"])
def test_cgroup_limits(monkeypatch, tmp_path, files):
    write_tree(tmp_path, files)
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    hardware = local_hardware("cpu")
    assert (hardware.cores, hardware.memory_bytes) == (3, 3000)
    assert [device.memory_bytes for device in hardware.devices] == [1000] * 3
    assert cgroups.memory_left_bytes() == 2000
