"""The end of what comes through a pipe, in bounded memory."""

import os


class OutputTail:
    """Reads a pipe without blocking, and keeps its last bytes, as `tail -c` does.

    Args:
        descriptor: The pipe's reading end.
        limit_bytes: How much to keep.
        reset_marker: If given, all that came before its last occurrence is dropped.
    """

    def __init__(self, descriptor: int, limit_bytes: int, reset_marker: bytes = b"") -> None:
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self.open = True
        self._limit = limit_bytes
        self._reset_marker = reset_marker
        self._kept = bytearray()

    def read(self) -> bytes:
        """Takes in and returns what has arrived, without waiting. At the end of the stream, `open` becomes False."""
        try:
            data = os.read(self.descriptor, 1 << 16)
        except BlockingIOError:
            return b""
        self.open = bool(data)
        self._kept += data
        if self._reset_marker:
            self._kept = self._kept.rpartition(self._reset_marker)[2]
        del self._kept[: -self._limit]
        return data

    def finish(self) -> str:
        """Takes in all that has arrived, and returns `text`."""
        while self.read():
            pass
        return self.text

    @property
    def text(self) -> str:
        """What is kept, decoded as UTF-8."""
        return self._kept.decode(errors="replace").replace("\0", "")  # PostgreSQL stores no NUL
