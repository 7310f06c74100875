"""The folder in which one run's workers keep files, such as a command's builds."""

import os
import secrets
import shutil
import socket
from pathlib import Path

import psutil

from runners.worker.caches import cache_folder


def new_scratch(study_folder: Path) -> Path:
    """Returns the path of a folder that does not exist yet, and removes those of this host's killed runs.

    It lies beside the study, since all nodes see that place, and a node's own temporary folder may forbid programs.
    """
    parent = study_folder.absolute() if os.access(study_folder, os.W_OK) else cache_folder("scratch")
    prefix = f".autotune-scratch-{socket.gethostname()}-{_process_namespace()}-"
    for folder in parent.glob(f"{prefix}*"):
        process = folder.name.removeprefix(prefix).partition("-")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            remove_scratch(folder)
    return parent / f"{prefix}{os.getpid()}-{secrets.token_hex(4)}"


def remove_scratch(folder: Path | None) -> None:
    """Removes a folder of `new_scratch`, if any worker has made it."""
    if folder is not None:
        shutil.rmtree(folder, ignore_errors=True)


def _process_namespace() -> int:
    """Containers may share a host name and a folder, and yet not see each other's processes."""
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:  # some sandboxes hide it
        return 0
