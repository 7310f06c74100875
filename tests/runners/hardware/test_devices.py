import subprocess
import sys

import pytest

from runners.errors import LaunchError
from runners.hardware import devices
from runners.hardware.devices import device_model, local_hardware
from runners.launch.launcher import Launcher
from tests.runners.conftest import H100, write_tree


def test_naming_the_device_honours_the_affinity_mask_and_loads_nothing_heavy():
    script = (
        "import os, sys; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import runners.hardware.devices as d;"
        "d.device_model(); print(len(d.local_devices('cpu')), {'torch', 'numpy', 'optuna'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 set()\n"


def test_asking_for_a_gpu_never_gives_a_cpu(nvidia_node, monkeypatch):
    nvidia_node({})
    assert (local_hardware("auto").device.kind, local_hardware("cpu").device.kind) == ("gpu", "cpu")
    with pytest.raises(LaunchError, match=r"2 devices were asked for.*only 1"):
        Launcher().take(2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert local_hardware("auto").device.kind == "cpu"
    with pytest.raises(LaunchError, match="CUDA_VISIBLE_DEVICES=''"):
        local_hardware("gpu")


def test_models_are_never_mixed(nvidia_node, caplog):
    nvidia_node({}, {"name": "NVIDIA L4"}, {})
    assert [(device.index, device.model) for device in local_hardware().devices] == [(0, H100), (2, H100)]
    assert "leaving out NVIDIA L4" in caplog.text


def test_an_arm_core_is_named_by_its_part(monkeypatch, tmp_path):
    write_tree(tmp_path, {"cpuinfo": "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd4f\n\nprocessor\t: 1\n"})
    monkeypatch.setattr(devices, "CPU_INFO", tmp_path / "cpuinfo")
    assert device_model("cpu").endswith(" 0x41 0xd4f")
