import sys

import pytest

from runners.errors import LaunchError
from runners.hardware import gpu_discovery
from runners.hardware.devices import device_model, local_hardware
from runners.hardware.gpu_discovery import visible_gpus
from tests.runners.conftest import H100

INSTANCES = [{"name": f"{H100} MIG 1g.10gb", "uuid": f"MIG-{name}", "memory": 10 << 30} for name in ("xx", "yy")]


def uuids():
    return [gpu.uuid for gpu in visible_gpus()]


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


def test_an_amd_node_without_amdsmi_says_what_to_install(fake_vendors, monkeypatch, tmp_path, caplog):
    monkeypatch.setitem(sys.modules, "amdsmi", None)
    monkeypatch.setattr(gpu_discovery, "AMD_DRIVER", tmp_path)
    assert local_hardware().device.kind == "cpu"
    assert "pip install" in caplog.text
    with pytest.raises(LaunchError, match="amdsmi is not installed"):
        local_hardware("gpu")
