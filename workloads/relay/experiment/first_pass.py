"""A cache of the shots that the first pass settles. No choice of legs can change them when one solution is enough."""

from collections import OrderedDict
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

CAP_BYTES = 2**28


class FirstPassCache:
    """A least-recently-used cache of records, which together take at most `cap_bytes`.

    A record has an entry per shot: its iterations where the first pass got it right, and 0 elsewhere.
    """

    def __init__(self, cap_bytes: int = CAP_BYTES) -> None:
        self._cap_bytes = cap_bytes
        self._records: OrderedDict[Hashable, NDArray[np.int32]] = OrderedDict()
        self.bytes = 0

    def record(self, key: Hashable, shots: int) -> NDArray[np.int32] | None:
        """Returns the record of at least `shots` shots, to read and fill in, or None if it would not fit."""
        if 4 * shots > self._cap_bytes:
            return None
        record = self._records.pop(key, np.zeros(0, np.int32))
        self.bytes -= record.nbytes
        if len(record) < shots:
            record = np.concatenate([record, np.zeros(shots - len(record), np.int32)])
        self.bytes += record.nbytes
        while self.bytes > self._cap_bytes:
            self.bytes -= self._records.popitem(last=False)[1].nbytes
        self._records[key] = record
        return record
