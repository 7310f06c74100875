"""The one implementation of `Collectives`: it checks and flattens tensors, and leaves the moving to a transport."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from runners.collectives.interface import Collectives, Pending, Reduction
from runners.collectives.transport import SelfTransport, Transport, Wait


class FlatCollectives(Collectives):
    """The collectives of rank `index` of `size`, over `transports` by torch's device type. One rank needs none."""

    def __init__(self, index: int, size: int, transports: Mapping[str, Transport] | None = None) -> None:
        self._index = index
        self._size = size
        self._transports = transports

    def start_all_reduce(self, tensor: Tensor, op: Reduction = "sum") -> Pending:
        if op not in ("sum", "max", "min") or (tensor.is_complex() and op != "sum"):
            raise ValueError(f"there is no {op!r} over {tensor.dtype} tensors")
        dense = _dense(tensor)
        wait = self._transport(tensor).all_reduce(_flat(dense), op) if tensor.numel() else None
        return _Transfer(wait, dense, tensor)

    def start_all_gather(self, tensor: Tensor, counts: Sequence[int], out: Tensor | None = None) -> Pending:
        sizes = self._sizes(tensor, counts)
        _check_rows(tensor, counts[self._index])
        out, buffer = _destination(tensor, sum(counts), out)
        wait = self._transport(tensor).all_gather(_flat(_dense(tensor)), sizes, _flat(buffer))
        return _Transfer(wait, buffer, out)

    def start_reduce_scatter(self, tensor: Tensor, counts: Sequence[int], out: Tensor | None = None) -> Pending:
        sizes = self._sizes(tensor, counts)
        _check_rows(tensor, sum(counts))
        out, buffer = _destination(tensor, counts[self._index], out)
        wait = self._transport(tensor).reduce_scatter(_flat(_dense(tensor)), sizes, _flat(buffer))
        return _Transfer(wait, buffer, out)

    def start_all_to_all(
        self, tensor: Tensor, send_counts: Sequence[int], receive_counts: Sequence[int], out: Tensor | None = None
    ) -> Pending:
        send_sizes, receive_sizes = self._sizes(tensor, send_counts), self._sizes(tensor, receive_counts)
        _check_rows(tensor, sum(send_counts))
        out, buffer = _destination(tensor, sum(receive_counts), out)
        sent, received = _flat(_dense(tensor)).split(send_sizes), _flat(buffer).split(receive_sizes)
        return _Transfer(self._transport(tensor).all_to_all(sent, received), buffer, out)

    def start_send(self, tensor: Tensor, to: int) -> Pending:
        self._check_peer(to)
        wait = self._transport(tensor).send(_flat(_dense(tensor)), to) if tensor.numel() else None
        return _Transfer(wait, tensor, tensor)

    def start_receive(self, out: Tensor, source: int) -> Pending:
        self._check_peer(source)
        buffer = _receive_buffer(out)
        wait = self._transport(out).receive(_flat(buffer), source) if out.numel() else None
        return _Transfer(wait, buffer, out)

    def _transport(self, tensor: Tensor) -> Transport:
        return self._transports[tensor.device.type] if self._transports else SelfTransport(0, 1)

    def _sizes(self, tensor: Tensor, counts: Sequence[int]) -> list[int]:
        """Counts of rows as counts of real numbers."""
        if len(counts) != self._size or min(counts) < 0:
            raise ValueError(f"{self._size} ranks need one count each, not {list(counts)}")
        return [int(count) * math.prod(tensor.shape[1:]) * (2 if tensor.is_complex() else 1) for count in counts]

    def _check_peer(self, peer: int) -> None:
        if peer == self._index or not 0 <= peer < self._size:
            raise ValueError(f"rank {self._index} of {self._size} has no peer {peer}")


class _Transfer:
    def __init__(self, wait: Wait | None, buffer: Tensor, result: Tensor) -> None:
        self._wait, self._buffer, self._result = wait, buffer, result

    def wait(self) -> Tensor:
        if self._wait:
            self._wait()
        if self._buffer is not self._result:
            self._result.copy_(self._buffer)
        self._wait, self._buffer = None, self._result  # frees the staging copies
        return self._result


def _is_plain(tensor: Tensor) -> bool:
    """Whether its memory, as it lies, is its values in order. A conjugate or negative view only carries a flag."""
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
