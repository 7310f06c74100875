"""Holding BLAS to one thread while a library call runs in the caller's own process."""

import functools
import threading
from typing import Any

from threadpoolctl import ThreadpoolController

from runners.forks import reset_in_children


class _OneBlasThread:
    """A `with` block in which BLAS keeps to one thread, since a device is one core.

    The setting is the whole process's, so the first thread to enter makes it and the last to leave takes it back.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0
        self._earlier: list[tuple[Any, int]] = []
        reset_in_children(self)

    @functools.cached_property
    def _libraries(self) -> list[Any]:
        """Finding them takes milliseconds. SciPy has a BLAS of its own, which the kernels call."""
        import scipy.linalg.cython_blas  # noqa: F401

        return ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._earlier = [(each, threads) for each in self._libraries if (threads := each.num_threads) != 1]
                for library, _ in self._earlier:
                    library.set_num_threads(1)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._restore()

    def _restore(self) -> None:
        while self._earlier:
            library, threads = self._earlier.pop()
            library.set_num_threads(threads)

    def reset_after_fork(self) -> None:
        """Restores the thread counts in a child, where the threads that were inside do not exist."""
        self._lock, self._inside = threading.Lock(), 0
        self._restore()


one_blas_thread = _OneBlasThread()
