"""Starting MPI in a worker, and removing the files that MPICH leaves in /dev/shm after any unclean end."""

import os
import re
from pathlib import Path


def join_world() -> int:
    """Initialises MPI, and returns the size of MPI_COMM_WORLD. Every rank that the launcher started must call it."""
    from mpi4py import MPI

    # Once all have attached, the segments need no name, and without one no kind of death can leave them behind.
    MPI.COMM_WORLD.Barrier()
    remove_mapped_segments(os.getpid())
    return MPI.COMM_WORLD.size


def remove_mapped_segments(pid: int) -> None:
    """Unlinks the MPI shared-memory segments that one process has mapped. Whoever has them mapped keeps them."""
    try:
        maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
    except OSError:
        return
    for name in set(re.findall(r" (/dev/shm/mpich_\S+)$", maps, re.MULTILINE)):
        Path(name).unlink(missing_ok=True)
