"""The collectives that workloads use. They check and flatten tensors, and leave the moving to a transport."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from runners.collectives.transport import Reduction, SelfTransport, Transport, Wait


class Pending:
    """A transfer under way, like an MPI request."""

    def __init__(self, wait: Wait | None, buffer: Tensor, result: Tensor) -> None:
        self._wait, self._buffer, self._result = wait, buffer, result

    def wait(self) -> Tensor:
        """Finishes the transfer, and returns its result."""
        if self._wait:
            self._wait()
        if self._buffer is not self._result:
            self._result.copy_(self._buffer)
        self._wait, self._buffer = None, self._result  # frees the staging copies
        return self._result


class Collectives:
    """MPI's collectives and point-to-point transfers, for torch tensors.

    Tensors may be empty, non-contiguous or complex. Counts are rows along the first axis, one count per rank. `out`
    receives the result if it is given, and a contiguous one is filled in place.

    Each `start_` method returns at once, and its tensors must stay untouched until `wait()`. The method of the same
    name without `start_` waits, and returns the result.

    All ranks start their collectives in the same order. Two ranks post the sends and receives between them in matching
    order, since NCCL runs them one after the other: in an exchange, one sends first and the other receives first.

    Every method raises ValueError for counts, a peer, a reduction or an `out` that does not fit the tensor.
    """

    def __init__(self, index: int = 0, size: int = 1, transports: Mapping[str, Transport] | None = None) -> None:
        """Makes those of rank `index` of `size`, over `transports` by torch's device type. A single rank needs none."""
        self._index = index
        self._size = size
        self._transports = transports

    def start_all_reduce(self, tensor: Tensor, op: Reduction = "sum") -> Pending:
        """Starts to reduce `tensor` over the ranks, in place (MPI_Iallreduce)."""
        if op not in ("sum", "max", "min") or (tensor.is_complex() and op != "sum"):
            raise ValueError(f"there is no {op!r} over {tensor.dtype} tensors")
        dense = _dense(tensor)
        wait = self._transport(tensor).all_reduce(_flat(dense), op) if tensor.numel() else None
        return Pending(wait, dense, tensor)

    def start_all_gather(self, tensor: Tensor, counts: Sequence[int], out: Tensor | None = None) -> Pending:
        """Starts to join every rank's rows in rank order (MPI_Iallgatherv)."""
        sizes = self._sizes(tensor, counts)
        _check_rows(tensor, counts[self._index])
        out, buffer = _destination(tensor, sum(counts), out)
        wait = self._transport(tensor).all_gather(_flat(_dense(tensor)), sizes, _flat(buffer))
        return Pending(wait, buffer, out)

    def start_reduce_scatter(self, tensor: Tensor, counts: Sequence[int], out: Tensor | None = None) -> Pending:
        """Starts to sum `tensor` over the ranks, each getting its own rows of the sum (MPI_Ireduce_scatter)."""
        sizes = self._sizes(tensor, counts)
        _check_rows(tensor, sum(counts))
        out, buffer = _destination(tensor, counts[self._index], out)
        wait = self._transport(tensor).reduce_scatter(_flat(_dense(tensor)), sizes, _flat(buffer))
        return Pending(wait, buffer, out)

    def start_all_to_all(
        self, tensor: Tensor, send_counts: Sequence[int], receive_counts: Sequence[int], out: Tensor | None = None
    ) -> Pending:
        """Starts to join the rows that each rank addresses to this one, in rank order (MPI_Ialltoallv)."""
        send_sizes, receive_sizes = self._sizes(tensor, send_counts), self._sizes(tensor, receive_counts)
        _check_rows(tensor, sum(send_counts))
        out, buffer = _destination(tensor, sum(receive_counts), out)
        sent, received = _flat(_dense(tensor)).split(send_sizes), _flat(buffer).split(receive_sizes)
        return Pending(self._transport(tensor).all_to_all(sent, received), buffer, out)

    def start_send(self, tensor: Tensor, to: int) -> Pending:
        """Starts to send `tensor` to the rank `to` (MPI_Isend)."""
        self._check_peer(to)
        wait = self._transport(tensor).send(_flat(_dense(tensor)), to) if tensor.numel() else None
        return Pending(wait, tensor, tensor)

    def start_receive(self, out: Tensor, source: int) -> Pending:
        """Starts to receive a tensor from the rank `source` into `out` (MPI_Irecv)."""
        self._check_peer(source)
        buffer = _receive_buffer(out)
        wait = self._transport(out).receive(_flat(buffer), source) if out.numel() else None
        return Pending(wait, buffer, out)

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

    def _transport(self, tensor: Tensor) -> Transport:
        return self._transports[tensor.device.type] if self._transports else SelfTransport(0, 1)

    def _sizes(self, tensor: Tensor, counts: Sequence[int]) -> list[int]:
        """Converts counts of rows to counts of real numbers."""
        if len(counts) != self._size or min(counts) < 0:
            raise ValueError(f"{self._size} ranks need one count each, not {list(counts)}")
        return [int(count) * math.prod(tensor.shape[1:]) * (2 if tensor.is_complex() else 1) for count in counts]

    def _check_peer(self, peer: int) -> None:
        if peer == self._index or not 0 <= peer < self._size:
            raise ValueError(f"rank {self._index} of {self._size} has no peer {peer}")


def _is_plain(tensor: Tensor) -> bool:
    """Returns whether its memory, as it lies, is its values in order.

    A conjugate or negative view only carries a flag.
    """
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def _dense(tensor: Tensor) -> Tensor:
    return tensor if _is_plain(tensor) else _receive_buffer(tensor).copy_(tensor.detach())


def _receive_buffer(out: Tensor) -> Tensor:
    return out if _is_plain(out) else torch.empty(out.shape, dtype=out.dtype, device=out.device)


def _flat(plain: Tensor) -> Tensor:
    # Not `view`, which leaves a tensor of one element whatever stride it had.
    flat = plain.detach().as_strided((plain.numel(),), (1,))
    return torch.view_as_real(flat).view(-1) if flat.is_complex() else flat


def _destination(tensor: Tensor, rows: int, out: Tensor | None) -> tuple[Tensor, Tensor]:
    shape = (int(rows), *tensor.shape[1:])
    if out is None:
        out = tensor.new_empty(shape)
    elif (out.numel(), out.dtype, out.device) != (math.prod(shape), tensor.dtype, tensor.device):
        raise ValueError(f"`out` is {out.dtype} {tuple(out.shape)}, but the result is {tensor.dtype} {shape}")
    return out, _receive_buffer(out)


def _check_rows(tensor: Tensor, rows: int) -> None:
    if tensor.shape[:1] != (rows,):
        raise ValueError(f"the counts call for {rows} rows, but the tensor's shape is {tuple(tensor.shape)}")
