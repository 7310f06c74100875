import importlib.util
import json
import os
import sys
from pathlib import Path

import pytest

from runners.hardware import nvidia
from runners.hardware.cuda_order import cuda_uuids
from runners.hardware.gpu_discovery import VISIBILITY_MASKS

FAKES = Path(__file__).with_name("fakes")
H100 = "NVIDIA H100 80GB HBM3"


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.fixture
def fake_vendors(monkeypatch):
    """Replaces both vendors' libraries, here and in workers. They list no GPU until a test says otherwise."""
    for name in ("pynvml", "amdsmi"):
        spec = importlib.util.spec_from_file_location(name, FAKES / f"{name}.py")
        monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules[name])
    monkeypatch.setattr(nvidia, "pynvml", sys.modules["pynvml"])
    monkeypatch.setattr(importlib.import_module("runners.hardware.amd"), "amdsmi", sys.modules["amdsmi"])
    monkeypatch.setenv("PYTHONPATH", str(FAKES), prepend=os.pathsep)
    for mask in VISIBILITY_MASKS:
        monkeypatch.setenv(mask, "")  # so that it is put back even if the product is the one to set it
        monkeypatch.delenv(mask)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    cuda_uuids.cache_clear()
    yield
    cuda_uuids.cache_clear()


@pytest.fixture
def nvidia_node(fake_vendors, monkeypatch):
    """Installs one H100 for each dictionary given, changed as it says."""

    def install(*changes):
        boards = [{"name": H100, "uuid": f"GPU-{'abcdefgh'[i] * 4}", "memory": 80 << 30, "bus": i} for i in range(8)]
        monkeypatch.setenv("FAKE_NVML", json.dumps([boards[i] | change for i, change in enumerate(changes)]))

    return install


@pytest.fixture
def amd_node(fake_vendors, monkeypatch):
    """Four GPUs whose bus order is not the runtime's."""
    gpus = [{"hip_id": i, "uuid": f"GPU-{i}{i}ab", "bus": bus, "mode": "SPX"} for bus, i in enumerate((2, 0, 3, 1))]
    monkeypatch.setenv("FAKE_AMDSMI", json.dumps(gpus))
