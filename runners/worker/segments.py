"""The files that an MPI library makes in /dev/shm, and leaves there after any unclean end."""

import contextlib
import os
import re
from pathlib import Path


def remove_mapped_segments(process: int) -> None:
    """Unlinks MPI's segments that this very process has mapped. Those who have them mapped keep them."""
    try:
        maps = Path(f"/proc/{process}/maps").read_text(errors="replace")
    except OSError:
        return
    for name in set(re.findall(r" (/dev/shm/mpich_\S+)$", maps, re.MULTILINE)):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name)
