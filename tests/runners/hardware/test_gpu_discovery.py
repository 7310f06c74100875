import itertools
import json
import os
import shutil
import subprocess
import sys

import pytest

from runners.errors import LaunchError
from runners.hardware import gpu_discovery
from runners.hardware.devices import device_model, local_devices, local_hardware
from runners.hardware.gpu_discovery import visible_gpus
from runners.launch.launcher import Launcher
from runners.rank import single_rank
from tests.runners.conftest import FAKES, H100, write_tree

INSTANCES = [{"name": f"{H100} MIG 1g.10gb", "uuid": f"MIG-{name}", "memory": 10 << 30} for name in ("xx", "yy")]


def uuids():
    return [gpu.key for gpu in visible_gpus()]


def seen_by_hip():
    """The GPUs of `amd_node` that AMD's runtime would offer this process: it applies both masks, whatever they hold."""
    gpus = [0, 1, 2, 3]
    hip = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES")
    for mask in filter(None, (os.environ.get("ROCR_VISIBLE_DEVICES"), hip)):
        indices = [int(entry.removeprefix("GPU-")[0]) for entry in mask.split(",")]
        gpus = [gpus[index] for index in itertools.takewhile(range(len(gpus)).__contains__, indices)]
    return gpus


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
    assert [gpu.handle["hip_id"] for gpu in gpus] == list(map(int, wanted))
    for gpu in gpus:
        with monkeypatch.context() as worker:
            for name, value in gpu.mask.items():
                worker.setenv(name, value)
            assert uuids() == [gpu.key]
            assert seen_by_hip() == [gpu.handle["hip_id"]]
    assert single_rank("gpu").torch_device == "cuda:0"
    assert seen_by_hip() == list(map(int, wanted))
    assert uuids() == [gpu.key for gpu in gpus]


def test_an_amd_gpu_is_described(amd_node):
    device, gpu = local_hardware("gpu").device, visible_gpus()[0]
    assert (device.model, device.memory_bytes, device.driver) == ("AMD Instinct MI300X", 192 << 30, "6.12.12")
    assert (gpu.joules(), gpu.processes()) == (30.5, [12])


def test_an_amd_node_without_amdsmi_says_what_to_install(fake_vendors, monkeypatch, tmp_path, caplog):
    monkeypatch.setitem(sys.modules, "amdsmi", None)
    monkeypatch.setattr(gpu_discovery, "AMD_DRIVER", tmp_path)
    assert local_hardware().device.kind == "cpu"
    assert "pip install" in caplog.text
    with pytest.raises(LaunchError, match="amdsmi is not installed"):
        local_hardware("gpu")


@pytest.fixture
def mixed_node(nvidia_node, monkeypatch, tmp_path):
    """A display card ahead of two H100s on the bus, and a CUDA driver that puts it last."""
    if not shutil.which("cc"):
        pytest.skip("the stand-in for CUDA's driver needs a C compiler")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "libcuda.so.1", FAKES / "libcuda.c"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("FAKE_CUDA", "bca")
    a, b, c = ({"uuid": "GPU-" + "-".join(letter * size for size in (8, 4, 4, 4, 12))} for letter in "abc")
    nvidia_node(a | {"name": "NVIDIA T400"}, b, c)


@pytest.mark.parametrize(
    ("variables", "wanted"),
    [
        ({}, "bca"),
        ({"CUDA_VISIBLE_DEVICES": "2,0"}, "ab"),
        ({"CUDA_VISIBLE_DEVICES": "GPU-a,GPU-c"}, "ac"),
        ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, "abc"),
        ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "2,0"}, "ca"),
        ({"FAKE_CUDA": ""}, "abc"),
    ],
)
def test_mixed_models_are_numbered_as_cuda_numbers_them(mixed_node, monkeypatch, variables, wanted):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert "".join(uuid[4] for uuid in uuids()) == wanted
    assert single_rank().device.model == device_model() == ("NVIDIA T400" if wanted[0] == "a" else H100)


@pytest.fixture
def partitioned_node(fake_vendors, monkeypatch, tmp_path):
    """Installs the given ones of the partitions of two MI300Xs. A board's partitions share its UUID."""

    def install(mode, count, chosen=slice(None)):
        gpus = [
            {"hip_id": i, "uuid": f"GPU-{i // count}ab", "bus": 5 + i // count, "partition": i % count, "mode": mode}
            for i in range(2 * count)
        ]
        monkeypatch.setenv("FAKE_AMDSMI", json.dumps(gpus[chosen]))
        monkeypatch.setattr("runners.hardware.amd.KFD_NODES", tmp_path)
        files = {
            "properties": f"cpu_cores_count 0\nsimd_count {1216 // count}\nsimd_per_cu 4\n",
            "mem_banks/0/properties": f"heap_type 1\nsize_in_bytes {(192 << 30) // count}\n",
        }
        for node in range(2, 2 + len(gpus)):
            write_tree(tmp_path / str(node), files)

    return install


@pytest.mark.parametrize("chosen", [slice(None), slice(0, 1), slice(1, 2)], ids=["all", "the first", "a later one"])
@pytest.mark.parametrize(
    ("mode", "count", "name"), [("SPX", 1, ""), ("DPX", 2, " partition 152CU"), ("CPX", 8, " partition 38CU")]
)
def test_a_partition_is_a_model_of_its_own_and_a_whole_gpu_keeps_its_name(partitioned_node, mode, count, name, chosen):
    partitioned_node(mode, count, chosen)
    found = [(device.model, device.memory_bytes) for device in local_devices("gpu")]
    assert found == [(f"AMD Instinct MI300X{name}", (192 << 30) // count)] * len(range(2 * count)[chosen])
    assert len(set(uuids())) == len(found)
    assert {gpu.bus for gpu in visible_gpus()} <= {"0000:05:00.0", "0000:06:00.0"}
    assert {gpu.joules() for gpu in visible_gpus()} == {30.5 if mode == "SPX" else None}


@pytest.mark.parametrize("uuid", ["GPU-", "GPU-0000000000000000"])
def test_a_launcher_counts_gpus_that_have_no_uuid_of_their_own(fake_vendors, monkeypatch, uuid):
    monkeypatch.setenv("FAKE_AMDSMI", json.dumps([{"hip_id": i, "uuid": uuid, "bus": i} for i in range(3)]))
    assert len(Launcher("mpiexec -n 3", "gpu").hardware().devices) == 3


def test_an_amd_gpu_without_a_hip_id_is_not_counted(fake_vendors, monkeypatch):
    gpus = [{"hip_id": hip_id, "uuid": f"GPU-{bus}", "bus": bus} for bus, hip_id in enumerate([3, "N/A", 1])]
    monkeypatch.setenv("FAKE_AMDSMI", json.dumps(gpus))
    assert [(gpu.handle["hip_id"], gpu.mask["HIP_VISIBLE_DEVICES"]) for gpu in visible_gpus()] == [(1, "0"), (3, "1")]
