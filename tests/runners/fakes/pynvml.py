"""Stands in for NVML. FAKE_NVML holds the node's boards as JSON; an instance is a board inside `mig`."""

import json
import os
import time
from types import SimpleNamespace

NVML_DEVICE_MIG_ENABLE = 1


class NVMLError(Exception):
    pass


def _boards():
    return json.loads(os.environ["FAKE_NVML"])


def _field(handle, name):
    if name not in handle:
        raise NVMLError("not supported")
    return handle[name]


def nvmlInit():
    if "FAKE_NVML" not in os.environ:
        raise NVMLError("driver not loaded")


def nvmlSystemGetDriverVersion():
    return "570.86"


def nvmlDeviceGetCount():
    return len(_boards())


def nvmlDeviceGetHandleByIndex(index):
    if _boards()[index].get("denied"):
        raise NVMLError("no permission")
    return _boards()[index]


def nvmlDeviceGetName(handle):
    return handle["name"]


def nvmlDeviceGetUUID(handle):
    return handle["uuid"]


def nvmlDeviceGetMemoryInfo(handle):
    return SimpleNamespace(total=_field(handle, "memory"))


def nvmlDeviceGetPciInfo(handle):
    return SimpleNamespace(domain=0, bus=_field(handle, "bus"), device=0)


def nvmlDeviceGetMigMode(handle):
    return [int(bool(_field(handle, "mig")))] * 2


def nvmlDeviceGetMaxMigDeviceCount(handle):
    return 7


def nvmlDeviceGetMigDeviceHandleByIndex(handle, index):
    return _field(dict(enumerate(handle["mig"])), index)


def nvmlDeviceGetTotalEnergyConsumption(handle):
    return int(_field(handle, "watts") * time.perf_counter() * 1000)


def nvmlDeviceGetComputeRunningProcesses(handle):
    return [SimpleNamespace(pid=pid) for pid in handle.get("pids", [])]
