"""The `Rank` of a worker in a team."""

import itertools
import pickle
from typing import TYPE_CHECKING, Any, TypeVar

from runners.control.channel import Channel
from runners.control.messages import Claim, Gather, Members, Seat
from runners.hardware.affinity import Affinity, joined
from runners.rank import Rank
from runners.shared_memory import Counter, pickled

if TYPE_CHECKING:
    from runners.collectives.interface import Collectives

T = TypeVar("T")


class Membership:
    """What a worker keeps from call to call."""

    def __init__(self, seat: Seat, share: Affinity, control: Channel) -> None:
        self.seat = seat
        self.share = share
        self.counter = Counter(seat.counter) if seat.counter else None
        self.collectives: dict[Members, Collectives] = {}
        self._control = control

    def ask(self, request: Claim | Gather) -> Any:
        """Sleeps until the controller answers, so that a waiting rank leaves its core to the others."""
        self._control.send(request)
        return self._control.receive()


class TeamRank(Rank):
    def __init__(self, membership: Membership, members: Members, lineage: tuple[int, ...] = ()) -> None:
        assert membership.seat.device is not None
        self.index = members.index(membership.seat.index)
        self.size = len(members)
        self.device = membership.seat.device
        self.share = membership.share
        self._membership = membership
        self._members = members
        self._lineage = lineage  # which splits of this call led here; each group counts its own shards
        self._splits = itertools.count()
        self._own_shards = itertools.count()

    @property
    def torch_device(self) -> str:
        return "cuda:0" if self.device.kind == "gpu" else "cpu"

    def claim(self) -> int:
        if self.size == 1:
            return next(self._own_shards)
        if self._membership.counter and not self._lineage:
            return self._membership.counter.next()
        return self._membership.ask(Claim((self._members, self._lineage)))

    def gather(self, value: T) -> list[T]:
        if self.size == 1:
            return [value]
        return [pickle.loads(data) for data in self._membership.ask(Gather(self._members, pickled(value)))]

    def split(self, size: int) -> Rank:
        if size < 1:
            raise ValueError(f"a group needs at least one rank, not {size}")
        first = self.index - self.index % size
        return TeamRank(self._membership, self._members[first : first + size], (*self._lineage, next(self._splits)))

    @property
    def collectives(self) -> "Collectives":
        made = self._membership.collectives
        if self._members not in made:
            from runners.collectives.connect import connect

            made[self._members] = connect(self, self._membership.seat.mpi, self._membership.seat.address)
        return made[self._members]


def team_affinity(rank: Rank) -> Affinity | None:
    """The cores and GPUs of all the team's ranks on this rank's host, for `run_program`. All ranks call it."""
    if not isinstance(rank, TeamRank):
        return None  # this process has not been confined
    return joined([share for host, share in rank.gather((rank.device.host, rank.share)) if host == rank.device.host])
