"""Caches on the node's own disk: ranks that compile into a shared file system wait on it and corrupt it."""

import contextlib
import os
import stat
import tempfile
from pathlib import Path

from runners.errors import LaunchError

COMPILE_CACHES = {"NUMBA_CACHE_DIR": "numba", "TRITON_CACHE_DIR": "triton"}


def cache_folder(name: str) -> Path:
    """Returns the cache folder `name` under TMPDIR, and makes it if need be.

    Raises:
        LaunchError: Another user could write there. That is refused, since what is cached gets executed.
    """
    root = Path(tempfile.gettempdir()) / f"qhpc-autotune-{os.getuid()}"
    with contextlib.suppress(FileExistsError):
        root.mkdir(mode=0o700)
    found = root.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise LaunchError(f"{root} is not this user's private folder; remove it, or set TMPDIR to another local folder")
    (root / name).mkdir(parents=True, exist_ok=True)
    return root / name


def write_cache_file(file: Path, content: bytes) -> None:
    """Replaces `file` in one step, so that other processes never read half of it. A full disk only costs the entry."""
    draft = file.with_suffix(f".{os.uname().nodename}.{os.getpid()}")
    with contextlib.suppress(OSError):
        try:
            draft.write_bytes(content)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)


def use_local_compile_caches() -> None:
    """Points Numba and Triton at `cache_folder`, unless the user has placed their caches. Call it before they load."""
    for variable, name in COMPILE_CACHES.items():
        if not os.environ.get(variable):
            os.environ[variable] = str(cache_folder(name))
