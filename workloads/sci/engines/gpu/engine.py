"""The engine for one GPU: Triton for generation, search and sparse sums, and torch for sorting and dense algebra."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor

from workloads.sci.engines.gpu import kernels
from workloads.sci.engines.gpu.spill_buffer import CopyStreams, PinnedBuffer
from workloads.sci.engines.interface import Engine
from workloads.sci.engines.memory import GPU_LIBRARY_BYTES
from workloads.sci.engines.spill_buffer import SpillBuffer
from workloads.sci.hamiltonian.excitation_tables import excitation_tables
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.settings import TILES

# AMD's runtime counts a launch's threads in 32 bits, and a program has up to 512.
_MAX_PROGRAMS = 2**22
_SEARCH_BLOCK = 256
_TAKEN_WORDS = 1024  # by one program
_FUSED = {"enable_fp_fusion": True}  # Triton warns where this is left to its default, which is changing
# (rows, lanes) of a program: a determinant has few duplicates, and a row of the Hamiltonian many entries.
_DUPLICATES_TILE, _MATRIX_TILE = (128, 2), (8, 32)


class GpuEngine(Engine):
    """On the device "cpu" it runs in Triton's interpreter, for tests."""

    xp = torch
    tile = TILES["gpu"]

    def __init__(self, hamiltonian: Hamiltonian, device: str) -> None:
        self.device, self._filling = device, hamiltonian.filling
        self._on_gpu = torch.device(device).type == "cuda"
        self._streams = CopyStreams(device)
        self._tables = [self.upload(table) for table in excitation_tables(hamiltonian)]
        self._field, self._repulsion = map(self.upload, hamiltonian.diagonal_form)
        self.resident_bytes = sum(table.nbytes for table in self._tables) + GPU_LIBRARY_BYTES * self._on_gpu

    def download(self, array: Tensor) -> np.ndarray:
        return array.cpu().numpy()

    def take(self, determinants: Tensor, rows: Tensor) -> Tensor:
        """For rows of a multiple of 16 bytes, torch would start a block of threads for each, and use one or two."""
        words = determinants.shape[1]
        if words % 2 or not len(rows):
            return determinants[rows]
        taken = determinants.new_empty((len(rows), words))
        arguments = determinants.contiguous(), rows.contiguous(), taken, taken.numel(), words, _TAKEN_WORDS
        kernels.take_rows[triton.cdiv(taken.numel(), _TAKEN_WORDS),](*arguments, **_FUSED)
        return taken

    def count(self, sources: Tensor, cutoffs: Tensor) -> Tensor:
        counts = sources.new_empty((len(sources), self._filling.electrons))
        self._launch_generation(
            (sources, cutoffs, cutoffs, counts), (sources.new_empty(1), cutoffs.new_empty(1)), write=False
        )
        return counts

    def generate(
        self, sources: Tensor, cutoffs: Tensor, weights: Tensor, counts: Tensor, total: int
    ) -> tuple[Tensor, Tensor]:
        targets, values = sources.new_empty((total, self._filling.words)), weights.new_empty(total)
        if total:
            cursors = counts.ravel().cumsum(0).view_as(counts) - counts
            self._launch_generation((sources, cutoffs, weights, cursors), (targets, values), write=True)
        return targets, values

    def _launch_generation(self, by_source: tuple[Tensor, ...], out: tuple[Tensor, Tensor], *, write: bool) -> None:
        filling = self._filling
        sizes = filling.qubits, filling.electrons, filling.words, self.tile
        warps, step = max(1, min(8, self.tile // 64)), _MAX_PROGRAMS // filling.electrons
        for start in range(0, len(by_source[0]), step):
            sources, *rest = (array[start : start + step] for array in by_source)
            occupied = sources.new_empty((len(sources), filling.electrons), dtype=torch.uint8)
            kernels.list_electrons[len(sources),](
                sources, occupied, filling.electrons, filling.words, num_warps=1, **_FUSED
            )
            arrays = *self._tables, sources, occupied, *rest, *out
            kernels.generate_couplings[occupied.numel(),](*arrays, *sizes, write, num_warps=warps, **_FUSED)

    def sum_duplicates(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        if not len(keys):
            return keys, values
        order = keys[:, 0].argsort(stable=True)
        ordered = self.take(keys, order)
        new = ordered[1:] != ordered[:-1]
        if keys.shape[1] > 1 and (new.any(1) & ~new[:, 0]).any():  # different keys share a first word, which is rare
            del order, ordered
            order = self.argsort(keys)
            ordered = self.take(keys, order)
            new = ordered[1:] != ordered[:-1]
        edge = new.new_ones(1)
        (offsets,) = torch.where(torch.cat([edge, new.any(1), edge]))
        return self.take(ordered, offsets[:-1]), self._sum_rows(offsets, order, None, values, _DUPLICATES_TILE)

    def argsort(self, determinants: Tensor) -> Tensor:
        order = determinants[:, -1].argsort(stable=True)
        for word in reversed(range(determinants.shape[1] - 1)):
            order = order[determinants[order, word].argsort(stable=True)]
        return order

    def kth_largest(self, values: Tensor, k: int) -> float:
        return float(values.topk(k, sorted=False).values.min())

    def diagonal(self, determinants: Tensor) -> Tensor:
        qubits = torch.arange(self._filling.qubits, device=self.device)
        occupations = determinants[:, qubits >> 6].bitwise_right_shift_(qubits & 63).bitwise_and_(1).double()
        return torch.addmm(self._field, occupations, self._repulsion, alpha=0.5).mul_(occupations).sum(1)

    def index(self, space: Tensor) -> Any:
        order = self.argsort(space)
        return self.take(space, order), order.int()

    def locate(self, index: Any, determinants: Tensor) -> tuple[Tensor, Tensor]:
        (space, positions), count = index, len(determinants)
        places = positions.new_empty(count)
        if count:
            sizes = len(space), (len(space) - 1).bit_length(), count, space.shape[1], _SEARCH_BLOCK
            kernels.search[triton.cdiv(count, _SEARCH_BLOCK),](space, determinants, places, *sizes, **_FUSED)
        (rows,) = torch.where(places >= 0)
        return rows, positions[places[rows]]

    def multiply(self, offsets: Tensor, columns: Tensor, values: Tensor, vector: Tensor) -> Tensor:
        return self._sum_rows(offsets, columns, values, vector, _MATRIX_TILE)

    def _sum_rows(
        self, offsets: Tensor, columns: Tensor, weights: Tensor | None, vector: Tensor, tile: tuple[int, int]
    ) -> Tensor:
        out = self.zeros(len(offsets) - 1)
        if len(columns):
            arrays = offsets, columns, vector if weights is None else weights, vector.contiguous(), out
            kernels.sum_rows[triton.cdiv(len(out), tile[0]),](*arrays, len(out), *tile, weights is not None, **_FUSED)
        return out

    def spill_buffer(self, room_bytes: int) -> SpillBuffer:
        return PinnedBuffer(room_bytes, self._streams, self.prefetch)

    @contextmanager
    def timing_generation(self) -> Iterator[None]:
        with self._streams.timing():
            yield

    def generation_seconds(self) -> float:
        return self._streams.timed_seconds()

    def synchronize(self) -> None:
        if self._on_gpu:
            torch.cuda.synchronize(self.device)

    @contextmanager
    def capped(self, cap_bytes: int) -> Iterator[None]:
        """At the cap, torch's allocator gives back what it has cached before it fails. A caller's tensors are extra."""
        if not self._on_gpu:
            yield
            return
        torch.cuda.empty_cache()
        others = max(0, torch.cuda.memory_reserved(self.device) - self.resident_bytes)
        total = torch.cuda.get_device_properties(self.device).total_memory
        before = torch.cuda.get_per_process_memory_fraction(self.device)
        torch.cuda.set_per_process_memory_fraction(min(before, (cap_bytes + others) / total), self.device)
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(
                f"the GPU ran out of the {cap_bytes:,} bytes it may use; lower the batch sizes"
            ) from error
        finally:
            torch.cuda.set_per_process_memory_fraction(before, self.device)
