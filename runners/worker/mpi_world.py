"""Starting MPI in a worker."""

import os

from runners.worker.segments import remove_mapped_segments


def join_world() -> int:
    """Returns how many ranks MPI sees. All that the launcher started call it."""
    from mpi4py import MPI

    # Once all have attached, the segments need no name, and without one no kind of death can leave them behind.
    MPI.COMM_WORLD.Barrier()
    remove_mapped_segments(os.getpid())
    return MPI.COMM_WORLD.size
