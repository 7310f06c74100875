"""The errors that the store adds to BadInput."""

from workloads.errors import BadInput


class StoreError(Exception):
    """A full disk, a lost connection or the like. What was stored before it is whole, and a rerun resumes."""


class NotFound(BadInput, LookupError):
    """There is no such database, study or winner. The message says what there is."""
