"""The collectives that workloads use."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from torch import Tensor

Reduction = Literal["sum", "max", "min"]


class Pending(Protocol):
    """A transfer under way, like an MPI request."""

    def wait(self) -> Tensor:
        """Finishes the transfer and gives its result."""


class Collectives(ABC):
    """MPI's collectives and point-to-point transfers, for torch tensors.

    Tensors may be empty, non-contiguous or complex. Counts are rows along the first axis, one count per rank. `out`
    receives the result if it is given, and a contiguous one is filled in place.

    Each `start_` method returns at once, and its tensors must stay untouched until `wait()`. The method of the same
    name without `start_` waits, and returns the result.

    All ranks start their collectives in the same order. Two ranks post the sends and receives between them in matching
    order, since NCCL runs them one after the other: in an exchange, one sends first and the other receives first.

    Every method raises ValueError for counts, a peer, a reduction or an `out` that does not fit the tensor.
    """

    @abstractmethod
    def start_all_reduce(self, tensor: Tensor, op: Reduction = "sum") -> Pending:
        """Starts to reduce `tensor` over the ranks, in place (MPI_Iallreduce)."""

    @abstractmethod
    def start_all_gather(self, tensor: Tensor, counts: Sequence[int], out: Tensor | None = None) -> Pending:
        """Starts to join every rank's rows in rank order (MPI_Iallgatherv)."""

    @abstractmethod
    def start_reduce_scatter(self, tensor: Tensor, counts: Sequence[int], out: Tensor | None = None) -> Pending:
        """Starts to sum `tensor` over the ranks, each getting its own rows of the sum (MPI_Ireduce_scatter)."""

    @abstractmethod
    def start_all_to_all(
        self, tensor: Tensor, send_counts: Sequence[int], receive_counts: Sequence[int], out: Tensor | None = None
    ) -> Pending:
        """Starts to join the rows that each rank addresses to this one, in rank order (MPI_Ialltoallv)."""

    @abstractmethod
    def start_send(self, tensor: Tensor, to: int) -> Pending:
        """Starts to send `tensor` to the rank `to` (MPI_Isend)."""

    @abstractmethod
    def start_receive(self, out: Tensor, source: int) -> Pending:
        """Starts to receive a tensor from the rank `source` into `out` (MPI_Irecv)."""

    def all_reduce(self, tensor: Tensor, op: Reduction = "sum") -> Tensor:
        """Runs `start_all_reduce` to its end, and returns the result."""
        return self.start_all_reduce(tensor, op).wait()

    def all_gather(self, tensor: Tensor, counts: Sequence[int], out: Tensor | None = None) -> Tensor:
        """Runs `start_all_gather` to its end, and returns the result."""
        return self.start_all_gather(tensor, counts, out).wait()

    def reduce_scatter(self, tensor: Tensor, counts: Sequence[int], out: Tensor | None = None) -> Tensor:
        """Runs `start_reduce_scatter` to its end, and returns the result."""
        return self.start_reduce_scatter(tensor, counts, out).wait()

    def all_to_all(
        self, tensor: Tensor, send_counts: Sequence[int], receive_counts: Sequence[int], out: Tensor | None = None
    ) -> Tensor:
        """Runs `start_all_to_all` to its end, and returns the result."""
        return self.start_all_to_all(tensor, send_counts, receive_counts, out).wait()

    def send(self, tensor: Tensor, to: int) -> None:
        """Runs `start_send` to its end."""
        self.start_send(tensor, to).wait()

    def receive(self, out: Tensor, source: int) -> Tensor:
        """Runs `start_receive` to its end, and returns the result."""
        return self.start_receive(out, source).wait()
