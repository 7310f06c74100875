"""The database's faults that no change of input cures."""


class StoreError(Exception):
    """A full disk, a lost connection or the like. What was stored before it is whole, and a rerun resumes."""
