"""Which library carries which tensors."""

from runners.collectives.flat import FlatCollectives
from runners.collectives.interface import Collectives
from runners.collectives.torch_backends import Gloo, Nccl, meet
from runners.collectives.transport import Transport
from runners.rank import Rank


def connect(rank: Rank, mpi: bool, address: str) -> Collectives:
    """All ranks of the group call it. `address` is where the others can reach this one."""
    if rank.size == 1:
        return FlatCollectives(0, 1)
    transports: dict[str, Transport] = {}
    if mpi:
        from runners.collectives.mpi import Mpi

        transports["cpu"] = Mpi(rank)
    else:
        transports["cpu"] = Gloo(rank, meet(rank, address))
    if rank.device.kind == "gpu":
        transports["cuda"] = Nccl(rank, meet(rank, address), address)
    return FlatCollectives(rank.index, rank.size, transports)
