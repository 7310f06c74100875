"""The engine for one CPU core."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from workloads.sci.engines.cpu import kernels
from workloads.sci.engines.cpu.string_search import StringSearch
from workloads.sci.engines.interface import Engine, RowSearch
from workloads.sci.engines.spill_buffer import FileBuffer, SpillBuffer
from workloads.sci.hamiltonian.determinants import pack
from workloads.sci.hamiltonian.excitation_tables import NEGLIGIBLE, ExcitationTables, excitation_tables
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.settings import TILES

_PIECE_ROWS = 2**13  # so many keys and values fit a core's cache
_SAMPLED_ROWS = 32
_LEAST_SEARCHED = 2**15  # fewer couplings are generated sooner than the space is indexed
_COMPARISONS_PER_COUPLING = 8  # that take as long as generating and locating it


class CpuEngine(Engine):
    """Numba kernels on NumPy arrays. Determinants are looked up in a hash table."""

    xp = np
    device = "cpu"
    tile = TILES["cpu"]

    def __init__(self, hamiltonian: Hamiltonian) -> None:
        qubits = hamiltonian.filling.qubits
        tables = excitation_tables(hamiltonian)
        block_rows, blocks = _blocks(tables, qubits)
        self._words = (0,) * hamiltonian.filling.words
        self._tables = (self._words, tuple(tables), block_rows, blocks, pack(np.eye(qubits)))
        self._hamiltonian = hamiltonian
        self._diagonal_form = hamiltonian.diagonal_form
        self._generation_seconds = 0.0
        self.resident_bytes = sum(array.nbytes for array in (*tables, block_rows, blocks))

    def download(self, array: np.ndarray) -> np.ndarray:
        return array

    def count(self, sources: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        counts = np.zeros(len(sources), np.uint64)
        kernels.generate_couplings(
            *self._tables, min(self.tile, 64), sources, cutoffs, cutoffs, counts, sources[:0], np.empty(0)
        )
        return counts.view(np.int64)[:, None]

    def generate(
        self, sources: np.ndarray, cutoffs: np.ndarray, weights: np.ndarray, counts: np.ndarray, total: int
    ) -> tuple[np.ndarray, np.ndarray]:
        targets, values = np.empty((total, len(self._words)), np.int64), np.empty(total)
        cursors = (counts.cumsum() - counts.ravel()).view(np.uint64)
        kernels.generate_couplings(
            *self._tables, min(self.tile, 64), sources, cutoffs, weights, cursors, targets, values
        )
        return targets, values

    def sum_duplicates(self, keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A bucket sort, which takes linear time on evenly spread keys.

        One counting sort makes pieces that fit the cache, and another makes buckets of about one key in each piece.
        """
        if not len(keys):
            return keys, values
        words, size = (0,) * keys.shape[1], 0
        out_keys, out_values = np.empty_like(keys), np.empty_like(values)
        ends = np.array([len(keys)])
        if len(keys) > 2 * _PIECE_ROWS:
            ends = np.zeros(len(keys) // _PIECE_ROWS, np.uint32)
            kernels.counting_sort(words, keys, values, out_keys, out_values, ends)
            keys, values = out_keys, out_values
        for start, end in pairwise([0, *np.unique(ends).tolist()]):
            piece = np.empty_like(keys[start:end]), np.empty(end - start)
            buckets = np.zeros(2 * (end - start), np.uint32)
            kernels.counting_sort(words, keys[start:end], values[start:end], *piece, buckets)
            size += kernels.insertion_sort(words, *piece, out_keys[size:], out_values[size:])
        return out_keys[:size].copy(), out_values[:size].copy()

    def argsort(self, determinants: np.ndarray) -> np.ndarray:
        return np.lexsort(determinants.T[::-1])

    def kth_largest(self, values: np.ndarray, k: int) -> float:
        return float(np.partition(values, -k)[-k])

    def diagonal(self, determinants: np.ndarray) -> np.ndarray:
        out = np.empty(len(determinants))
        kernels.diagonal(determinants, *self._diagonal_form, out)
        return out

    def index(self, space: np.ndarray) -> Any:
        bits = (4 * len(space)).bit_length()
        words = (0,) * space.shape[1]
        index = (words, space, np.full(2**bits, -1, np.int32), np.zeros(2**bits, np.uint8), 64 - bits - 3)
        kernels.build_index(*index)
        return index

    def locate(self, index: Any, determinants: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, positions = np.empty((2, len(determinants)), np.uint32)
        found = kernels.locate(*index, determinants, rows, positions)
        return rows[:found].astype(np.int64), positions[:found].copy()

    def row_search(self, space: np.ndarray, rows: slice, batch: int, room_bytes: int) -> RowSearch | None:
        """Generation stays faster where a determinant has few couplings, as on a lattice."""
        own = space[rows]
        sample = own[:: 1 + len(own) // _SAMPLED_ROWS].copy()
        couplings = self.count(sample, np.full(len(sample), NEGLIGIBLE)).sum() * len(own) / max(1, len(sample))
        if couplings < _LEAST_SEARCHED:
            return None
        try:
            search = StringSearch(self._hamiltonian, space, min(batch, len(own)), room_bytes)
        except MemoryError:
            return None
        return search if search.comparisons(rows) < _COMPARISONS_PER_COUPLING * couplings else None

    def compile_rare_kernels(self) -> None:
        StringSearch(self._hamiltonian, pack(self._hamiltonian.filling.first_orbitals[None]), 1, 2**30).block(0, 1)

    def multiply(self, offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, vector: np.ndarray) -> np.ndarray:
        out = np.empty(len(offsets) - 1)
        kernels.multiply(offsets, columns, values, vector, out)
        return out

    def spill_buffer(self, room_bytes: int) -> SpillBuffer:
        return FileBuffer(room_bytes)

    @contextmanager
    def timing_generation(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._generation_seconds += time.perf_counter() - start

    def generation_seconds(self) -> float:
        return self._generation_seconds


def _blocks(tables: ExcitationTables, qubits: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's first block, and the blocks, as `kernels.generate_couplings` describes them."""
    lengths = np.diff(tables.double_rows)
    block_rows = np.concatenate([[0], np.cumsum(-(-lengths // 64))])
    blocks = np.zeros((block_rows[-1], qubits), np.uint64)
    for first in range(0, qubits**2, qubits):  # in pieces, to keep the temporaries small
        rows = slice(first, first + qubits)
        entries = np.arange(tables.double_rows[first], tables.double_rows[first + qubits])
        places = entries + np.repeat(64 * block_rows[rows] - tables.double_rows[rows], lengths[rows])
        bits = np.uint64(1) << (places & 63).astype(np.uint64)
        for targets in tables.double_targets[entries].T:
            np.add.at(blocks.ravel(), (places >> 6) * qubits + targets, bits)
    return block_rows, blocks
