"""One step on a group of devices: its collectives, and its products piece by piece while the next piece travels."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from runners.rank import Rank
from workloads.tensor_network.engines.interface import Engine, ProductCall
from workloads.tensor_network.paths.tree import Modes
from workloads.tensor_network.planning.layout import copying
from workloads.tensor_network.planning.plan import ONE, Plan, Step
from workloads.tensor_network.planning.shards import Exchange, most_rows, row_bounds, row_offsets, strides_of

if TYPE_CHECKING:
    from torch import Tensor

    from runners.collectives.interface import Pending


@dataclass
class WorkDone:
    """What one rank has really done."""

    multiply_adds: int = 0
    sent_elements: int = 0
    communication_seconds: float = 0.0
    waits: list[tuple[Any, Any]] = field(default_factory=list)  # moments that the device may not have reached yet

    def add_waits(self, engine: Engine) -> None:
        """Adds the waits to `communication_seconds`, once the device has passed them."""
        self.communication_seconds += sum(itertools.starmap(engine.seconds, self.waits))
        self.waits.clear()


@dataclass(frozen=True, eq=False)
class _Transfer:
    """One all-to-all of an exchanged operand, and the copy that packs its send buffer."""

    pack: Callable[[], None] | None
    send: "Tensor"
    send_counts: list[int]
    receive: "Tensor"
    receive_counts: list[int]


@dataclass(frozen=True, eq=False)
class _Piece:
    """The product of one row and chunk, and the transfers that bring its operands."""

    transfers: list[_Transfer]
    multiply: Callable[[], None] | None  # None where this rank has fewer rows than others
    multiply_adds: int


class SharedStep:
    """One rank's part in a step that its group shares. Exchanges are double-buffered, to overlap the products."""

    def __init__(self, group: Rank, engine: Engine, plan: Plan, step: Step) -> None:
        self._collectives, self._index, self._size = group.collectives, group.index, group.size
        self._engine, self._plan, self._step, self._graph = engine, plan, step, plan.tree.graph
        self._bounds = engine.view_bounds()
        fetches = zip(step.operands, step.choice.operands, step.choice.fetches, strict=True)
        self._gathers = [self._shard(t, source, "gathered") for t, source, fetch in fetches if fetch == "all-gather"]
        if step.choice.finish:
            self._reduction = self._shard(step.result, step.choice.result, "partial" if step.choice.result else "")
        self._pieces = list(self._make_pieces())

    def __call__(self, work: WorkDone) -> None:
        """Runs the step together with the other ranks of the group, and counts it in `work`."""
        collectives, index, pieces = self._collectives, self._index, self._pieces
        with self._communicating(work):
            # Agreeing on the operands' bounds gives the result one exponent on all ranks.
            collectives.all_reduce(self._bounds, "max")
            for shard, counts, whole in self._gathers:
                collectives.all_gather(shard, counts, out=whole)
                work.sent_elements += counts[index] * (self._size - 1)
            arriving = self._start(pieces[0], work)
        for piece, following in itertools.zip_longest(pieces, pieces[1:]):
            if arriving:
                with self._communicating(work):
                    awaited, arriving = arriving, self._start(following, work) if following else []
                    for pending in awaited:
                        pending.wait()
            if piece.multiply:
                piece.multiply()
                work.multiply_adds += piece.multiply_adds
        if self._step.choice.finish:
            shard, counts, partial = self._reduction
            with self._communicating(work):
                if self._step.choice.result:
                    collectives.reduce_scatter(partial, counts, out=shard)
                    work.sent_elements += len(partial) - counts[index]
                else:
                    collectives.all_reduce(partial)
                    collectives.all_reduce(self._bounds, "max")
                    # As on a ring: each element is passed on until it is summed, and again until all have it.
                    work.sent_elements += 2 * (self._size - 1) * len(range(index, len(partial), self._size))

    @contextmanager
    def _communicating(self, work: WorkDone) -> Iterator[None]:
        start = self._engine.now()
        yield
        work.waits.append((start, self._engine.now()))

    def _start(self, piece: _Piece, work: WorkDone) -> list["Pending"]:
        """Packs and starts the transfers of a piece, and returns them to be waited for."""
        started = []
        for each in piece.transfers:
            if each.pack:
                each.pack()
            started.append(
                self._collectives.start_all_to_all(each.send, each.send_counts, each.receive_counts, each.receive)
            )
            work.sent_elements += sum(each.send_counts) - each.send_counts[self._index]
        return started

    def _element_bounds(self, tensor: int, split: Modes) -> np.ndarray:
        rows = self._graph.size(split)
        return row_bounds(rows, self._size) * (self._plan.tree.elements[tensor] // rows)

    def _shard(self, tensor: int, split: Modes, role: str) -> tuple["Tensor", list[int], "Tensor"]:
        """Returns this rank's part of a tensor, the sizes of all parts, and the buffer for the whole."""
        counts, offsets = np.diff(self._element_bounds(tensor, split)).tolist(), self._plan.offsets
        whole = self._engine.view(offsets[tensor, role], sum(counts))
        return self._engine.view(offsets[tensor, ""], counts[self._index]), counts, whole

    def _origin(self, tensor: int, split: Modes) -> int:
        """Returns where the tensor would start if this rank held the rows before its own too."""
        return self._plan.offsets[tensor, ""] - (self._element_bounds(tensor, split)[self._index] if split else 0)

    def _make_pieces(self) -> Iterator[_Piece]:
        """Yields as many pieces on every rank, so that all take part in each exchange."""
        plan, step, graph, choice = self._plan, self._step, self._graph, self._step.choice
        rows, chunks = graph.size(choice.split), graph.size(step.chunk)
        first, last = row_bounds(rows, self._size)[self._index :][:2] if choice.split else (0, 1)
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
            multiply = self._engine.compile([ProductCall(step.product, tensors, table)])
            yield _Piece(transfers, multiply, step.product.multiply_adds * len(table))

    def _transfer(self, tensor: int, exchange: Exchange, round_: int, chunk: int, turn: int) -> _Transfer:
        """Plans the exchange of one chunk of an operand in one round, through the buffers of `turn`."""
        plan, graph, engine = self._plan, self._graph, self._engine
        strides = strides_of(graph, plan.layouts[tensor])
        fixed = exchange.source + exchange.target + self._step.chunk
        modes = tuple(mode for mode in plan.layouts[tensor] if mode not in fixed)
        block = graph.size(modes)
        sources, targets, leaving, arriving = exchange.route(self._index, round_)
        send, receive = (plan.offsets[tensor, f"{role}{turn}"] for role in ("send", "receive"))
        unsplit = {mode: stride for mode, stride in strides.items() if mode not in exchange.source}
        table = np.zeros((len(sources), 4), np.int64)
        table[:, 0] = self._origin(tensor, exchange.source) + row_offsets(graph, self._step.chunk, strides)[chunk]
        table[:, 0] += row_offsets(graph, exchange.source, strides)[sources]
        table[:, 0] += row_offsets(graph, exchange.target, unsplit)[targets]
        table[:, 1], table[:, 2] = ONE, send + block * np.arange(len(sources))
        unscaled = len(plan.tree.legs)
        call = ProductCall(copying(graph, strides, modes), (unscaled, unscaled, unscaled + 1), table)
        return _Transfer(
            engine.compile([call]) if len(table) else None,
            engine.view(send, block * len(sources)),
            (block * leaving).tolist(),
            engine.view(receive, block * int(arriving.sum())),
            (block * arriving).tolist(),
        )
