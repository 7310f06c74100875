"""gloo for host tensors, and NCCL (RCCL on AMD) for device tensors.

Each group of ranks makes a backend of its own. No default process group exists, so a subgroup sets up without the rest
of its team, and a user's workload is free to make one.
"""

import os
import socket
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from runners.collectives.transport import POINT_TO_POINT, Group, Reduction, Transport, Wait
from runners.control.channel import LOOPBACK

TIMEOUT = timedelta(days=7)  # it is the controller that ends a call which takes too long


def rendezvous(rank: Group, address: str) -> "dist.Store":
    """Returns the store through which a backend's ranks find each other. Rank 0 serves it, on `address` alone."""
    if rank.index == 0:
        server = socket.create_server((address, 0), backlog=socket.SOMAXCONN)
        port = server.getsockname()[1]
        store = dist.TCPStore(
            address, port, is_master=True, timeout=TIMEOUT, wait_for_workers=False, master_listen_fd=server.detach()
        )
        rank.gather((address, port))
        return store
    host, port = rank.gather(None)[0]
    return dist.TCPStore(host, port, timeout=TIMEOUT)


class TorchTransport(Transport):
    """What the backends of torch.distributed have in common."""

    backend: Any

    def all_reduce(self, tensor: Tensor, op: Reduction) -> Wait:
        options = dist.AllreduceOptions()
        options.reduceOp = getattr(dist.ReduceOp, op.upper())
        return _waiting(self.backend.allreduce([tensor], options), tensor)

    def send(self, tensor: Tensor, to: int, tag: int = POINT_TO_POINT) -> Wait:
        return _waiting(self.backend.send([_bytes(tensor)], to, tag), tensor)

    def receive(self, out: Tensor, source: int, tag: int = POINT_TO_POINT) -> Wait:
        return _waiting(self.backend.recv([_bytes(out)], source, tag), out)


class Gloo(TorchTransport):
    """The transport for the host tensors of a team without MPI."""

    def __init__(self, rank: Group, store: "dist.Store") -> None:
        super().__init__(rank.index, rank.size)
        gloo: Any = dist.ProcessGroupGloo
        options = gloo._Options()
        # Only local teams use gloo. Left alone it listens on whatever the host's name resolves to.
        options._devices = [gloo.create_device(hostname=LOOPBACK)]
        options._timeout = TIMEOUT
        self.backend = gloo(dist.PrefixStore("gloo", store), rank.index, rank.size, options)


class Nccl(TorchTransport):
    """The transport for GPU tensors. Waiting orders the current stream after the transfer, and never blocks."""

    def __init__(self, rank: Group, store: "dist.Store", address: str) -> None:
        super().__init__(rank.index, rank.size)
        if address == LOOPBACK:
            os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        options = dist.ProcessGroupNCCL.Options()
        options._timeout = TIMEOUT
        self.backend = dist.ProcessGroupNCCL(dist.PrefixStore("nccl", store), rank.index, rank.size, options)

    def exchange(self, sent: Sequence[Tensor], received: Sequence[Tensor]) -> Wait:
        # As one group: sends and receives posted singly would wait for each other.
        outputs, inputs = ([_bytes(tensor) for tensor in side] for side in (received, sent))
        outputs[self.index] = inputs[self.index] = inputs[self.index][:0]
        return _waiting(self.backend.alltoall(outputs, inputs, dist.AllToAllOptions()), outputs, inputs)

    def all_gather(self, tensor: Tensor, sizes: list[int], out: Tensor) -> Wait:
        if min(sizes) == max(sizes) > 0:
            return _waiting(self.backend._allgather_base(_bytes(out), _bytes(tensor)), tensor, out)
        return super().all_gather(tensor, sizes, out)

    def reduce_scatter(self, tensor: Tensor, sizes: list[int], out: Tensor) -> Wait:
        if min(sizes) == max(sizes) > 0:
            return _waiting(self.backend._reduce_scatter_base(out, tensor), tensor, out)
        return super().reduce_scatter(tensor, sizes, out)


def _bytes(tensor: Tensor) -> Tensor:
    """Returns a view of the tensor as bytes. Both libraries move those, but not every dtype."""
    return tensor.view(torch.uint8)


def _waiting(work: Any, *alive: object) -> Wait:
    return lambda: (work.wait(), alive)
