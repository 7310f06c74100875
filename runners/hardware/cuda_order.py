"""The order in which CUDA numbers a node's GPUs.

NVML counts along the PCI bus. CUDA puts the fastest first unless CUDA_DEVICE_ORDER says otherwise, and only its driver
knows which that is. Starting the driver fixes a process's visible GPUs and breaks its later forks, so this file is run
as a program of its own to ask.
"""

import ctypes
import functools
import os
import subprocess
import sys
import uuid

ANSWER_SECONDS = 120


@functools.cache
def cuda_uuids() -> list[str]:
    """Returns the UUIDs, without "GPU-" or "MIG-", that CUDA lists under no mask. It is empty if CUDA cannot start."""
    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    command = [sys.executable, "-I", "-S", __file__]
    try:
        ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=ANSWER_SECONDS)
    except subprocess.TimeoutExpired:
        return []
    return [] if ran.returncode else ran.stdout.split()


def _print_uuids() -> None:
    cuda = ctypes.CDLL("libcuda.so.1")
    count, device, identity = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        sys.exit(1)
    for ordinal in range(count.value):
        # The second version names a MIG instance itself, where the first names its board.
        if cuda.cuDeviceGet(ctypes.byref(device), ordinal) or cuda.cuDeviceGetUuid_v2(identity, device):
            sys.exit(1)
        print(uuid.UUID(bytes=identity.raw))


if __name__ == "__main__":
    _print_uuids()
