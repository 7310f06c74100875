"""The `Rank` of a worker in a team."""

import itertools
import pickle
import time
from typing import TYPE_CHECKING, Any, TypeVar

from runners.control.channel import Channel
from runners.control.messages import Assignment, Claim, Gather, Members
from runners.hardware.affinity import Affinity, union
from runners.progress import Progress
from runners.rank import Rank
from runners.shared_memory import Counter, pickled

if TYPE_CHECKING:
    from runners.collectives.interface import Collectives

T = TypeVar("T")

PROGRESS_SECONDS = 0.2  # between two messages of progress


class WorkerState:
    """What a worker keeps from call to call."""

    def __init__(self, assignment: Assignment, affinity: Affinity, control: Channel) -> None:
        self.assignment = assignment
        self.affinity = affinity
        self.counter = Counter(assignment.counter) if assignment.counter else None
        self.collectives: dict[Members, Collectives] = {}
        self._control = control
        self._next_progress = 0.0

    def send_progress(self, progress: Progress) -> None:
        """Passes progress on to the controller, unless it has only just done so."""
        if (now := time.monotonic()) >= self._next_progress:
            self._next_progress = now + PROGRESS_SECONDS
            self._control.send(progress)

    def request(self, message: Claim | Gather) -> Any:
        """Returns the controller's answer. It sleeps meanwhile, so that a waiting rank leaves its core to others."""
        self._control.send(message)
        return self._control.receive()


class TeamRank(Rank):
    """This worker within the group `members`, for one call. `claim` and `gather` go through the controller."""

    def __init__(self, state: WorkerState, members: Members, split_path: tuple[int, ...] = ()) -> None:
        assert state.assignment.device is not None
        self.index = members.index(state.assignment.index)
        self.size = len(members)
        self.device = state.assignment.device
        self.affinity = state.affinity
        self._state = state
        self._members = members
        self._split_path = split_path  # which splits of this call led here; each group counts its own shards
        self._splits = itertools.count()
        self._own_shards = itertools.count()

    def claim(self) -> int:
        if self.size == 1:
            return next(self._own_shards)
        if self._state.counter and not self._split_path:
            return self._state.counter.next()
        return self._state.request(Claim((self._members, self._split_path)))

    def gather(self, value: T) -> list[T]:
        if self.size == 1:
            return [value]
        return [pickle.loads(data) for data in self._state.request(Gather(self._members, pickled(value)))]

    def split(self, size: int) -> Rank:
        if size < 1:
            raise ValueError(f"a group needs at least one rank, not {size}")
        first = self.index - self.index % size
        return TeamRank(self._state, self._members[first : first + size], (*self._split_path, next(self._splits)))

    @property
    def collectives(self) -> "Collectives":
        by_group, assignment = self._state.collectives, self._state.assignment
        if self._members not in by_group:
            from runners.collectives.connect import connect

            by_group[self._members] = connect(self, self.device.kind == "gpu", assignment.mpi, assignment.address)
        return by_group[self._members]


def team_affinity(rank: Rank) -> Affinity | None:
    """Returns the cores and GPUs of all the team's ranks on this host, or None outside a team. All ranks call it."""
    if not isinstance(rank, TeamRank):
        return None  # this process has not been confined
    gathered = rank.gather((rank.device.host, rank.affinity))
    return union([affinity for host, affinity in gathered if host == rank.device.host])
