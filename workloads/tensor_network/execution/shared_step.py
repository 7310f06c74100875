"""One step on a group of devices: its collectives, and its products piece by piece while the next piece travels."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from runners.rank import Rank
from workloads.tensor_network.engines.interface import Call, Kernels
from workloads.tensor_network.paths.tree import Modes
from workloads.tensor_network.planning.layout import copying
from workloads.tensor_network.planning.plan import ONE, Plan, Step
from workloads.tensor_network.planning.shards import Exchange, most_rows, row_bounds, row_offsets, strides_of

if TYPE_CHECKING:
    from torch import Tensor

    from runners.collectives.interface import Pending


@dataclass
class Tally:
    """What one rank has really done."""

    multiply_adds: int = 0
    sent_elements: int = 0
    communication_seconds: float = 0.0
    waits: list[tuple[Any, Any]] = field(default_factory=list)  # moments that the device may not have reached yet

    def settle(self, kernels: Kernels) -> None:
        self.communication_seconds += sum(itertools.starmap(kernels.seconds, self.waits))
        self.waits.clear()


@dataclass(frozen=True, eq=False)
class _Transfer:
    pack: Callable[[], None] | None
    send: "Tensor"
    send_counts: list[int]
    receive: "Tensor"
    receive_counts: list[int]


@dataclass(frozen=True, eq=False)
class _Piece:
    transfers: list[_Transfer]
    multiply: Callable[[], None] | None  # None where this rank has fewer rows than others
    multiply_adds: int


class SharedStep:
    def __init__(self, group: Rank, kernels: Kernels, plan: Plan, step: Step) -> None:
        self._collectives, self._me, self._size = group.collectives, group.index, group.size
        self._kernels, self._plan, self._step, self._graph = kernels, plan, step, plan.tree.graph
        self._bounds = kernels.view_bounds()
        fetches = zip(step.operands, step.choice.operands, step.choice.fetches, strict=True)
        self._gathers = [self._shard(t, source, "gathered") for t, source, fetch in fetches if fetch == "all-gather"]
        if step.choice.finish:
            self._sum = self._shard(step.result, step.choice.result, "partial" if step.choice.result else "")
        self._pieces = list(self._make_pieces())

    def __call__(self, tally: Tally) -> None:
        collectives, me, pieces = self._collectives, self._me, self._pieces
        with self._communicating(tally):
            # Agreeing on the operands' bounds gives the result one exponent on all ranks.
            collectives.all_reduce(self._bounds, "max")
            for shard, counts, whole in self._gathers:
                collectives.all_gather(shard, counts, out=whole)
                tally.sent_elements += counts[me] * (self._size - 1)
            arriving = self._start(pieces[0], tally)
        for piece, following in itertools.zip_longest(pieces, pieces[1:]):
            if arriving:
                with self._communicating(tally):
                    awaited, arriving = arriving, self._start(following, tally) if following else []
                    for pending in awaited:
                        pending.wait()
            if piece.multiply:
                piece.multiply()
                tally.multiply_adds += piece.multiply_adds
        if self._step.choice.finish:
            shard, counts, partial = self._sum
            with self._communicating(tally):
                if self._step.choice.result:
                    collectives.reduce_scatter(partial, counts, out=shard)
                    tally.sent_elements += len(partial) - counts[me]
                else:
                    collectives.all_reduce(partial)
                    collectives.all_reduce(self._bounds, "max")
                    # As on a ring: each element is passed on until it is summed, and again until all have it.
                    tally.sent_elements += 2 * (self._size - 1) * len(range(me, len(partial), self._size))

    @contextmanager
    def _communicating(self, tally: Tally) -> Iterator[None]:
        start = self._kernels.now()
        yield
        tally.waits.append((start, self._kernels.now()))

    def _start(self, piece: _Piece, tally: Tally) -> list["Pending"]:
        started = []
        for each in piece.transfers:
            if each.pack:
                each.pack()
            started.append(
                self._collectives.start_all_to_all(each.send, each.send_counts, each.receive_counts, each.receive)
            )
            tally.sent_elements += sum(each.send_counts) - each.send_counts[self._me]
        return started

    def _element_bounds(self, tensor: int, split: Modes) -> np.ndarray:
        rows = self._graph.size(split)
        return row_bounds(rows, self._size) * (self._plan.tree.elements[tensor] // rows)

    def _shard(self, tensor: int, split: Modes, role: str) -> tuple["Tensor", list[int], "Tensor"]:
        """This rank's part of a tensor, the sizes of all parts, and the buffer for the whole."""
        counts, offsets = np.diff(self._element_bounds(tensor, split)).tolist(), self._plan.offsets
        whole = self._kernels.view(offsets[tensor, role], sum(counts))
        return self._kernels.view(offsets[tensor, ""], counts[self._me]), counts, whole

    def _origin(self, tensor: int, split: Modes) -> int:
        """Where the tensor would start if this rank held the rows before its own too."""
        return self._plan.offsets[tensor, ""] - (self._element_bounds(tensor, split)[self._me] if split else 0)

    def _make_pieces(self) -> Iterator[_Piece]:
        plan, step, graph, choice = self._plan, self._step, self._graph, self._step.choice
        rows, chunks = graph.size(choice.split), graph.size(step.chunk)
        first, last = row_bounds(rows, self._size)[self._me :][:2] if choice.split else (0, 1)
        scatter = choice.result if choice.finish else ()
        tensors = (*step.operands, step.result)
        splits, roles = (*choice.operands, choice.result), (*choice.fetches, choice.finish)
        places: list[tuple[Any, ...]] = []
        exchanges = {}
        for tensor, split, role in zip(tensors, splits, roles, strict=True):
            layout, origin = plan.layouts[tensor], self._origin(tensor, split)
            if role == "exchange":
                exchanges[tensor] = Exchange(graph, split, choice.split, self._size)
                layout, origin = tuple(mode for mode in layout if mode not in choice.split + step.chunk), 0
            elif role in ("all-gather", "reduce-scatter"):
                origin = plan.offsets[tensor, "gathered" if role == "all-gather" else "partial"]
            strides = strides_of(graph, layout)
            places.append(
                (origin, *(row_offsets(graph, modes, strides) for modes in (choice.split, step.chunk, scatter)))
            )
        written = set()
        for count, (round_, chunk) in enumerate(itertools.product(range(most_rows(rows, self._size)), range(chunks))):
            turn, row = count % 2, first + round_
            transfers = [self._transfer(tensor, each, round_, chunk, turn) for tensor, each in exchanges.items()]
            if row >= last:
                yield _Piece(transfers, None, 0)
                continue
            table = np.zeros((graph.size(scatter), 4), np.int64)
            for column, (tensor, (origin, by_row, by_chunk, by_scatter)) in enumerate(
                zip(tensors, places, strict=True)
            ):
                start = plan.offsets[tensor, f"receive{turn}"] if tensor in exchanges else origin
                table[:, column] = start + by_row[row] + by_chunk[chunk] + by_scatter
            table[:, 3] = table[0, 2] in written
            written.add(table[0, 2])
            multiply = self._kernels.compile([Call(step.product, tensors, table)])
            yield _Piece(transfers, multiply, step.product.multiply_adds * len(table))

    def _transfer(self, tensor: int, exchange: Exchange, round_: int, chunk: int, turn: int) -> _Transfer:
        plan, graph, kernels = self._plan, self._graph, self._kernels
        strides = strides_of(graph, plan.layouts[tensor])
        fixed = exchange.source + exchange.target + self._step.chunk
        modes = tuple(mode for mode in plan.layouts[tensor] if mode not in fixed)
        block = graph.size(modes)
        sources, targets, leaving, arriving = exchange.route(self._me, round_)
        send, receive = (plan.offsets[tensor, f"{role}{turn}"] for role in ("send", "receive"))
        unsplit = {mode: stride for mode, stride in strides.items() if mode not in exchange.source}
        table = np.zeros((len(sources), 4), np.int64)
        table[:, 0] = self._origin(tensor, exchange.source) + row_offsets(graph, self._step.chunk, strides)[chunk]
        table[:, 0] += row_offsets(graph, exchange.source, strides)[sources]
        table[:, 0] += row_offsets(graph, exchange.target, unsplit)[targets]
        table[:, 1], table[:, 2] = ONE, send + block * np.arange(len(sources))
        unscaled = len(plan.tree.legs)
        call = Call(copying(graph, strides, modes), (unscaled, unscaled, unscaled + 1), table)
        return _Transfer(
            kernels.compile([call]) if len(table) else None,
            kernels.view(send, block * len(sources)),
            (block * leaving).tolist(),
            kernels.view(receive, block * int(arriving.sum())),
            (block * arriving).tolist(),
        )
