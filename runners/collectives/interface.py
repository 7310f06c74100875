"""The collectives that workloads use.

Tensors may be empty, non-contiguous or complex. Counts are rows along the first axis, one count per rank. Each
`start_` method returns at once; its tensors must stay untouched until `wait()`. A contiguous `out` is filled in place.
All ranks start their collectives in the same order. Two ranks post the sends and receives between them in matching
order, since NCCL runs them one after the other: in an exchange, one sends first and the other receives first.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from torch import Tensor

Reduction = Literal["sum", "max", "min"]


class Pending(Protocol):
    def wait(self) -> Tensor:
        """Finishes the transfer and gives its result."""


class Collectives(ABC):
    @abstractmethod
    def start_all_reduce(self, tensor: Tensor, op: Reduction = "sum") -> Pending:
        """Reduces `tensor` over the ranks, in place."""

    @abstractmethod
    def start_all_gather(self, tensor: Tensor, counts: Sequence[int], out: Tensor | None = None) -> Pending:
        """Every rank's rows, joined in rank order."""

    @abstractmethod
    def start_reduce_scatter(self, tensor: Tensor, counts: Sequence[int], out: Tensor | None = None) -> Pending:
        """This rank's rows of the sum over ranks."""

    @abstractmethod
    def start_all_to_all(
        self, tensor: Tensor, send_counts: Sequence[int], receive_counts: Sequence[int], out: Tensor | None = None
    ) -> Pending:
        """The rows that each rank addressed to this one, joined in rank order."""

    @abstractmethod
    def start_send(self, tensor: Tensor, to: int) -> Pending: ...

    @abstractmethod
    def start_receive(self, out: Tensor, source: int) -> Pending: ...

    def all_reduce(self, tensor: Tensor, op: Reduction = "sum") -> Tensor:
        return self.start_all_reduce(tensor, op).wait()

    def all_gather(self, tensor: Tensor, counts: Sequence[int], out: Tensor | None = None) -> Tensor:
        return self.start_all_gather(tensor, counts, out).wait()

    def reduce_scatter(self, tensor: Tensor, counts: Sequence[int], out: Tensor | None = None) -> Tensor:
        return self.start_reduce_scatter(tensor, counts, out).wait()

    def all_to_all(
        self, tensor: Tensor, send_counts: Sequence[int], receive_counts: Sequence[int], out: Tensor | None = None
    ) -> Tensor:
        return self.start_all_to_all(tensor, send_counts, receive_counts, out).wait()

    def send(self, tensor: Tensor, to: int) -> None:
        self.start_send(tensor, to).wait()

    def receive(self, out: Tensor, source: int) -> Tensor:
        return self.start_receive(out, source).wait()
