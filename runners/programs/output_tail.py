"""The end of what comes through a pipe, in bounded memory."""

import os


class Tail:
    def __init__(self, descriptor: int, limit_bytes: int, restart: bytes = b"") -> None:
        """What came before the last `restart` is dropped."""
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self.open = True
        self._limit = limit_bytes
        self._restart = restart
        self._kept = bytearray()

    def read(self) -> bytes:
        """Takes in, and returns, what has arrived. It never waits."""
        try:
            data = os.read(self.descriptor, 1 << 16)
        except BlockingIOError:
            return b""
        self.open = bool(data)
        self._kept += data
        if self._restart:
            self._kept = self._kept.rpartition(self._restart)[2]
        del self._kept[: -self._limit]
        return data

    def finish(self) -> str:
        while self.read():
            pass
        return self.text

    @property
    def text(self) -> str:
        return self._kept.decode(errors="replace").replace("\0", "")  # PostgreSQL stores no NUL
