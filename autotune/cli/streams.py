"""Standard output and error that may stop taking text: a closed pipe, or a full disk. A run's work goes on."""

import os
from collections.abc import Callable
from typing import Any, TextIO


class TolerantStream:
    """Passes text on to `stream` until that fails. It then keeps the error, and discards the rest."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _attempt(self, method: Callable[..., object], *arguments: str) -> None:
        try:
            method(*arguments)
        except OSError as error:
            self.error = self.error or error
            # Python flushes the stream again as it exits, and workers inherit it.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
