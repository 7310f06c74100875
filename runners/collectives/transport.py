"""What a communication library must do. Its tensors are one-dimensional, contiguous and real."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

import torch
from torch import Tensor

Reduction = Literal["sum", "max", "min"]
Wait = Callable[[], object]  # finishes a transfer, and keeps its tensors alive until then

# Message tags, so that a workload's own sends never meet those that make up a collective.
POINT_TO_POINT = 0
COLLECTIVE = 1


class Group(Protocol):
    """What a transport needs of a `Rank` to set itself up."""

    index: int
    size: int

    def gather(self, value: Any) -> list[Any]:
        """Returns every rank's value, in rank order."""


class Transport(ABC):
    """Moves tensors between ranks. Each method starts a transfer, and returns the function that waits for it.

    The collectives with uneven counts (MPI's "v" forms) are built here from pairwise sends and receives.
    """

    def __init__(self, index: int, size: int) -> None:
        self.index = index
        self.size = size

    @abstractmethod
    def all_reduce(self, tensor: Tensor, op: Reduction) -> Wait:
        """Reduces `tensor` over the ranks, in place."""

    @abstractmethod
    def send(self, tensor: Tensor, to: int, tag: int = POINT_TO_POINT) -> Wait:
        """Sends `tensor` to one rank."""

    @abstractmethod
    def receive(self, out: Tensor, source: int, tag: int = POINT_TO_POINT) -> Wait:
        """Fills `out` from one rank."""

    def exchange(self, sent: Sequence[Tensor], received: Sequence[Tensor]) -> Wait:
        """Sends one tensor, perhaps empty, to each other rank and receives one. This rank's entries are left alone."""
        peers = [(self.index + step) % self.size for step in range(1, self.size)]
        waits = [self.receive(received[peer], peer, COLLECTIVE) for peer in peers if received[peer].numel()]
        waits += [self.send(sent[peer], peer, COLLECTIVE) for peer in peers if sent[peer].numel()]
        return lambda: [wait() for wait in waits]

    def all_to_all(self, sent: Sequence[Tensor], received: Sequence[Tensor]) -> Wait:
        """Does `exchange`, and copies this rank's own entry."""
        wait = self.exchange(sent, received)
        received[self.index].copy_(sent[self.index])
        return wait

    def all_gather(self, tensor: Tensor, sizes: list[int], out: Tensor) -> Wait:
        """Fills `out` with every rank's tensor. `sizes` holds their lengths."""
        return self.all_to_all([tensor] * self.size, out.split(sizes))

    def reduce_scatter(self, tensor: Tensor, sizes: list[int], out: Tensor) -> Wait:
        """Fills `out` with this rank's part of the sum of all ranks' tensors. `sizes` holds the parts' lengths.

        It needs room for `size - 2` more tensors like `out`, and one more if `out` is the rank's own part.
        """
        parts = tensor.split(sizes)
        terms = list(parts)  # of this rank's sum: its own part, and a buffer for each peer's
        peers = [peer for peer in range(self.size) if peer != self.index]
        in_place = out.data_ptr() == parts[self.index].data_ptr()
        for peer in peers:
            terms[peer] = out if peer == peers[0] and not in_place else torch.empty_like(out)
        wait = self.exchange(parts, terms)

        def finish() -> None:
            wait()
            if not peers:
                out.copy_(terms[self.index])
                return
            for rank, term in enumerate(terms):
                if rank != (self.index if in_place else peers[0]):
                    out.add_(term)

        return finish


class SelfTransport(Transport):
    """The transport of a single rank, like MPI_COMM_SELF."""

    def all_reduce(self, tensor: Tensor, op: Reduction) -> Wait:
        return lambda: None

    def send(self, tensor: Tensor, to: int, tag: int = POINT_TO_POINT) -> Wait:
        raise ValueError("a single rank has no peer")

    def receive(self, out: Tensor, source: int, tag: int = POINT_TO_POINT) -> Wait:
        raise ValueError("a single rank has no peer")
