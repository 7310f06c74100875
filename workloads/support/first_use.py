"""The check of a GPU engine against the CPU engine, the first time that a library runs it on a kind of device.

A study checks every trial. A library call has no such guard, and may meet a GPU, a driver or a compiler on which the
kernels have never run.
"""

import contextlib
import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from runners.hardware import Device
from runners.rank import Rank, SingleRank
from runners.worker.caches import cache_folder, write_cache_file
from workloads.errors import WrongAnswer, require_gpu_libraries

WORKLOADS = Path(__file__).parents[1]


def check_at_first_use(rank: Rank, kernel: Mapping[str, Any], compare: Callable[[Rank], None]) -> None:
    """Calls `compare` unless it has passed before for this kernel's source, GPU model, driver, torch and Triton.

    All ranks call it together, and on a CPU it does nothing. Only a pass is remembered, in a file beside the compiled
    kernels. A file that is missing, damaged or cannot be written costs one more comparison.

    Args:
        rank: The caller's place in its team.
        kernel: Its folder's "name", its version, and whatever else selects the code that runs, as JSON values.
        compare: Runs a small case on the GPU of the single rank that it is given, and on the CPU engine. It raises
            WrongAnswer where they differ.

    Raises:
        WrongAnswer: The engines differ on some rank's GPU. All ranks raise it.
    """
    if rank.device.kind != "gpu":
        return
    require_gpu_libraries()
    record = _record(kernel, rank.device)
    file = cache_folder("first-use") / f"{hashlib.sha256(record).hexdigest()[:32]}.json"
    remembered, fault = b"", None
    with contextlib.suppress(OSError):
        remembered = file.read_bytes()
    if remembered != record:
        try:
            compare(SingleRank(rank.device))
        except WrongAnswer as mismatch:
            fault = (
                f"the GPU engine fails its first check on {rank.device.model} with driver {rank.device.driver}: "
                f"{mismatch}. Its answers cannot be trusted there; pass device='cpu', or try another driver or torch"
            )
        else:
            write_cache_file(file, record)
    for fault_of_a_rank in rank.gather(fault):
        if fault_of_a_rank is not None:
            raise WrongAnswer(fault_of_a_rank)


def _record(kernel: Mapping[str, Any], device: Device) -> bytes:
    """Returns a record of everything that a passed check depends on."""
    import torch
    import triton

    platform = {"gpu": device.model, "driver": device.driver, "torch": torch.__version__, "triton": triton.__version__}
    # A kernel's version stays where a change leaves its results as they are, which is just what is to be checked.
    files = sorted((WORKLOADS / kernel["name"] / "engines" / "gpu").glob("*.py"))
    source = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return json.dumps({"kernel": dict(kernel), "source": source, **platform}, indent=1, sort_keys=True).encode()
