"""Which library carries which tensors."""

from runners.collectives.interface import Collectives
from runners.collectives.torch_backends import Gloo, Nccl, rendezvous
from runners.collectives.transport import Group, Transport


def connect(rank: Group, gpu: bool, mpi: bool, address: str) -> Collectives:
    """Sets up a group's collectives. All its ranks call it.

    Args:
        rank: This rank within the group.
        gpu: Whether the ranks have GPUs, whose tensors go over NCCL.
        mpi: Whether MPI started the ranks. Host tensors then go over MPI, and otherwise over gloo.
        address: Where the other ranks can reach this one.

    Returns:
        The collectives, for host and device tensors alike.
    """
    if rank.size == 1:
        return Collectives()
    transports: dict[str, Transport] = {}
    if mpi:
        from runners.collectives.mpi import Mpi

        transports["cpu"] = Mpi(rank)
    else:
        transports["cpu"] = Gloo(rank, rendezvous(rank, address))
    if gpu:
        transports["cuda"] = Nccl(rank, rendezvous(rank, address), address)
    return Collectives(rank.index, rank.size, transports)
