import os
import subprocess
import sys

import pytest

from runners.errors import LaunchError
from runners.hardware import affinity, cgroups, devices, gpu_discovery
from runners.hardware.devices import device_model, local_devices, local_hardware
from runners.hardware.gpu_discovery import visible_gpus
from runners.launch.launcher import Launcher
from tests.runners.conftest import H100

INSTANCES = [{"name": f"{H100} MIG 1g.10gb", "uuid": f"MIG-{name}", "memory": 10 << 30} for name in ("xx", "yy")]


def uuids():
    return [gpu.uuid for gpu in visible_gpus()]


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_naming_the_device_honours_the_affinity_mask_and_loads_nothing_heavy():
    script = (
        "import os, sys; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import runners.hardware.devices as d;"
        "d.device_model(); print(len(d.local_devices('cpu')), {'torch', 'numpy', 'optuna'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 set()\n"


@pytest.mark.parametrize(
    ("mask", "wanted"),
    [
        (None, "abc"),
        ("2,0", "ca"),
        (" 1 , 2", "bc"),
        ("GPU-cccc,GPU-b", "cb"),
        ("0,GPU-CC", "ac"),
        ("0,2,-1,1", "ac"),
        ("1,7,0", "b"),
        ("GPU-", ""),
        ("", ""),
        ("NoDevFiles", ""),
    ],
)
def test_cuda_visible_devices(nvidia_node, monkeypatch, mask, wanted):
    nvidia_node({}, {}, {})
    if mask is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    assert uuids() == [f"GPU-{letter * 4}" for letter in wanted]


def test_gpus_that_the_cgroup_denies_are_not_counted(nvidia_node, monkeypatch):
    nvidia_node({"denied": True}, {}, {})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert uuids() == ["GPU-bbbb", "GPU-cccc"]


def test_a_mig_instance_is_a_device_with_its_own_name_and_memory(nvidia_node, monkeypatch):
    nvidia_node({"mig": INSTANCES}, {"mig": []})
    assert uuids() == ["MIG-xx", "MIG-yy", "GPU-bbbb"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-yy")
    assert uuids() == ["MIG-yy"]
    assert (device_model(), local_hardware().device.memory_bytes) == (f"{H100} MIG 1g.10gb", 10 << 30)


@pytest.mark.parametrize(
    ("masks", "wanted"),
    [
        ({}, "0123"),
        ({"ROCR": "3,1"}, "31"),
        ({"ROCR": "GPU-22ab"}, "2"),
        ({"HIP": "2,3"}, "23"),
        ({"CUDA": "1"}, "1"),
        ({"HIP": "2", "CUDA": "1"}, "2"),
        ({"ROCR": "2,3", "HIP": "1"}, "3"),
        ({"ROCR": "2,3", "HIP": "2,3", "CUDA": "2,3"}, "23"),
        ({"ROCR": "1,2", "CUDA": "1,2"}, "12"),
    ],
)
def test_amd_masks_apply_once(amd_node, monkeypatch, masks, wanted):
    for name, mask in masks.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", mask)
    gpus = visible_gpus()
    assert [gpu.uuid[4] for gpu in gpus] == list(wanted)
    for gpu in gpus:
        with monkeypatch.context() as worker:
            for name, value in gpu.mask.items():
                worker.setenv(name, value)
            assert uuids() == [gpu.uuid]


def test_an_amd_gpu_is_described(amd_node):
    device, gpu = local_hardware("gpu").device, visible_gpus()[0]
    assert (device.model, device.memory_bytes, device.driver) == ("AMD Instinct MI300X", 192 << 30, "6.12.12")
    assert (gpu.joules(), gpu.processes()) == (30.5, [12])


def test_asking_for_a_gpu_never_gives_a_cpu(nvidia_node, monkeypatch):
    nvidia_node({})
    assert (local_hardware("auto").device.kind, local_hardware("cpu").device.kind) == ("gpu", "cpu")
    with pytest.raises(LaunchError, match=r"2 devices were asked for.*only 1"):
        Launcher().take(2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert local_hardware("auto").device.kind == "cpu"
    with pytest.raises(LaunchError, match="CUDA_VISIBLE_DEVICES=''"):
        local_hardware("gpu")


def test_an_amd_node_without_amdsmi_says_what_to_install(fake_vendors, monkeypatch, tmp_path, caplog):
    monkeypatch.setitem(sys.modules, "amdsmi", None)
    monkeypatch.setattr(gpu_discovery, "AMD_DRIVER", tmp_path)
    assert local_hardware().device.kind == "cpu"
    assert "pip install" in caplog.text
    with pytest.raises(LaunchError, match="amdsmi is not installed"):
        local_hardware("gpu")


def test_models_are_never_mixed(nvidia_node, caplog):
    nvidia_node({}, {"name": "NVIDIA L4"}, {})
    assert [(device.index, device.model) for device in local_hardware().devices] == [(0, H100), (2, H100)]
    assert "leaving out NVIDIA L4" in caplog.text


def test_an_arm_core_is_named_by_its_part(monkeypatch, tmp_path):
    write_tree(tmp_path, {"cpuinfo": "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd4f\n\nprocessor\t: 1\n"})
    monkeypatch.setattr(devices, "CPU_INFO", tmp_path / "cpuinfo")
    assert device_model("cpu").endswith(" 0x41 0xd4f")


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
