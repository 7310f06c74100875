"""The software on which a timing or a count depends: the GPU's driver, and the libraries under the kernels."""

from collections.abc import Mapping
from typing import Any

KERNEL_LIBRARIES = ("numpy", "numba", "torch", "triton", "stim", "mpi4py")


def software_differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """Returns the two versions of each piece of software in which two studies' environments differ.

    A library that only one of the two had is no difference, since the workload ran without it.
    """
    ours, theirs = _versions(first), _versions(second)
    return {name: (version, theirs[name]) for name, version in ours.items() if theirs.get(name, version) != version}


def _versions(environment: Mapping[str, Any]) -> dict[str, str]:
    libraries = environment.get("versions", {})
    found = {"the driver": environment.get("driver")} | {name: libraries.get(name) for name in KERNEL_LIBRARIES}
    return {name: version for name, version in found.items() if version}
