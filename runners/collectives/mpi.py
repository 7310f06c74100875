"""mpi4py, for the host tensors of an MPI team."""

import os
import time

import torch
from mpi4py import MPI
from torch import Tensor

from runners.collectives.transport import POINT_TO_POINT, Group, Reduction, Transport, Wait

PIECE_BYTES = 1 << 30  # before MPI 4 a count is a 32-bit integer
EAGER_SECONDS = 0.005
POLLS_PER_BURST = 50
OPERATIONS = {"sum": MPI.SUM, "max": MPI.MAX, "min": MPI.MIN}


class Mpi(Transport):
    """Non-blocking MPI calls on a communicator of the group's ranks."""

    def __init__(self, rank: Group) -> None:
        super().__init__(rank.index, rank.size)
        world = MPI.COMM_WORLD
        # Only the members take part in this, so idle ranks stay asleep.
        self._communicator = world.Create_group(world.group.Incl(rank.gather(world.rank)))

    def all_reduce(self, tensor: Tensor, op: Reduction) -> Wait:
        if tensor.dtype in (torch.float16, torch.bfloat16):  # which MPI does not know
            wide = tensor.float()
            wait = self.all_reduce(wide, op)
            return lambda: (wait(), tensor.copy_(wide))
        pieces = tensor.split(PIECE_BYTES // tensor.element_size())
        return _waiting([self._communicator.Iallreduce(MPI.IN_PLACE, p.numpy(), OPERATIONS[op]) for p in pieces])

    def send(self, tensor: Tensor, to: int, tag: int = POINT_TO_POINT) -> Wait:
        pieces = tensor.view(torch.uint8).split(PIECE_BYTES)
        return _waiting([self._communicator.Isend(piece.numpy(), to, tag) for piece in pieces])

    def receive(self, out: Tensor, source: int, tag: int = POINT_TO_POINT) -> Wait:
        pieces = out.view(torch.uint8).split(PIECE_BYTES)
        return _waiting([self._communicator.Irecv(piece.numpy(), source, tag) for piece in pieces])


def _waiting(requests: list[MPI.Request]) -> Wait:
    """Polls, then yields, then sleeps: MPI's own wait spins, on a core that the awaited rank may need."""

    def wait() -> None:  # the requests keep their buffers alive
        eager_until = time.monotonic() + EAGER_SECONDS
        while True:
            for _ in range(POLLS_PER_BURST):  # data moves only inside MPI's calls
                if MPI.Request.Testall(requests):
                    return
            if time.monotonic() < eager_until:
                os.sched_yield()
            else:
                time.sleep(0.0005)

    return wait
