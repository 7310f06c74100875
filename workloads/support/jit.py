"""Compiling a CPU kernel with Numba, into a cache on the node's own disk that mends itself."""

import contextlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

from runners.worker.caches import cache_folder

# What reading a pickle raises if it is empty, cut or zeroed, or names a class that an upgrade has moved.
_DAMAGE = (EOFError, pickle.UnpicklingError, AttributeError, ImportError)


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Returns a decorator to use in place of `numba.njit(cache=True, **options)`.

    The cache lies under TMPDIR unless NUMBA_CACHE_DIR places it. The calling program's own Numba functions keep
    their caches where they were.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(**options)(function)
        dispatcher._cache = _KernelCache(function)
        return dispatcher

    return decorate


class _KernelCache(FunctionCache):
    """Numba's cache of one function, in which a damaged file counts as a miss and is written again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        config: Any = numba.config
        chosen = config.CACHE_DIR
        config.CACHE_DIR = chosen or str(cache_folder("numba"))  # Numba reads it only here
        try:
            super().__init__(function)
        finally:
            config.CACHE_DIR = chosen

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except _DAMAGE:
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # on a full disk, the kernel runs and is compiled again next time
            try:
                super().save_overload(sig, data)
            except _DAMAGE:
                self._start_new_index()
                super().save_overload(sig, data)

    def _start_new_index(self) -> None:
        # A new index uses the old data files' names again, and no other process may find old code under one.
        for file in Path(self.cache_path).glob(f"{self._impl.filename_base}.*.nbc"):
            file.unlink(missing_ok=True)
        self.flush()
