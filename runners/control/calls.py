"""The controller's part in one call: it answers `claim` and `gather`, and sees when the ranks can go no further."""

import collections
import itertools
from collections.abc import Iterator, Sequence

from runners.control.messages import Claim, Gather, Members, Raised, Returned
from runners.control.processes import Link
from runners.progress import Progress, current_listener


class CallCoordinator:
    """The state of one call on `workers`, which are in rank order."""

    def __init__(self, workers: Sequence[Link]) -> None:
        self.workers = workers
        self.replies: dict[int, Returned | Raised] = {}  # in order of arrival
        self._shards: dict[object, Iterator[int]] = collections.defaultdict(itertools.count)
        self._gathers: dict[Members, dict[int, bytes]] = collections.defaultdict(dict)

    def handle(self, rank: int, message: object) -> None:
        """Takes one message from a rank: answers a Claim, completes a Gather, shows progress, or records a reply."""
        if isinstance(message, Claim):
            self.workers[rank].send(next(self._shards[message.group]))
        elif isinstance(message, Gather):
            values = self._gathers[message.members]
            values[rank] = message.value
            if len(values) == len(message.members):
                del self._gathers[message.members]
                answer = [values[member] for member in message.members]
                for member in message.members:
                    self.workers[member].send(answer)
        elif isinstance(message, Returned | Raised):
            self.replies[rank] = message
        elif isinstance(message, Progress) and (listener := current_listener()):
            listener(message)

    @property
    def finished(self) -> bool:
        """Whether every rank has returned or raised."""
        return len(self.replies) == len(self.workers)

    @property
    def raised(self) -> dict[int, Raised]:
        """The exceptions so far, by rank, in order of arrival."""
        return {rank: reply for rank, reply in self.replies.items() if isinstance(reply, Raised)}

    @property
    def left_early(self) -> int | None:
        """A rank that has left the call while another waits for it in `gather`, which is a deadlock. Or None."""
        return next((rank for members in self._gathers for rank in members if rank in self.replies), None)

    @property
    def waiting(self) -> set[int]:
        """The ranks that are blocked in `gather`."""
        return {rank for values in self._gathers.values() for rank in values}
