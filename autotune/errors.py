"""How a run ends without a winner."""


class StudyFailed(RuntimeError):
    """Nothing could be measured. The message gives the cause."""


class Unmet(Exception):
    """No configuration met the requirements."""


class Stopped(BaseException):
    """A signal asked for a clean stop."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number
