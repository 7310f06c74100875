"""The shots in flight on a GPU: the tensors that the kernels work on, under the names of the kernels' arguments."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csc_array

from workloads.errors import BadInput, Infeasible
from workloads.relay import arithmetic
from workloads.relay.engines.gpu import min_sum, packed_min_sum
from workloads.relay.engines.gpu.min_sum import LIVE, SLOT_ROWS, STATUS
from workloads.relay.engines.gpu.schedule import AVAILABLE, COUNT_BELOW, COUNTERS, LOG_ALL, advance
from workloads.relay.engines.tanner_graph import GPU_BLOCK, graph_of, initial_minima, per_model
from workloads.relay.inputs.model import Model
from workloads.relay.settings import ITERATION_BINS, MOVE_SHARE, RING_BATCHES, Settings
from workloads.support.sizes import ceil_div

MAX_CHECK_DEGREE = 2**16  # 16 bits of a place tell a check's edges apart
MAX_TILES = 2**16 - 1  # the second axis of a CUDA grid
WARP_THREADS = 64 if torch.version.hip else 32
MAX_WARPS = 8
THREAD_WORDS = 4  # of a tile, at most: one vector load. More spill out of the registers.
# Left to choose, NVIDIA's assembler spills a few bytes of the plain check-node update to fit in one more program.
NVIDIA_REGISTERS = 168

Launch = tuple[Any, tuple[int, ...], dict[str, Any]]  # a kernel, its grid and its options


@dataclass(frozen=True)
class Counting:
    """For shots that are sampled on the device: those numbered below `shots` are counted there.

    Of those, the log gets the failures and the shots beyond the histogram of iterations, or with `log_all` every one.
    """

    shots: int
    log_all: bool


def tiling(settings: Settings, packed: bool, warp_threads: int) -> tuple[int, int]:
    """Returns the rows and warps of a tile, nearest to `settings`, that give each thread 1 to THREAD_WORDS words.

    A warp with no words of its own would copy another's work, and read the state that the other rewrites.
    """
    row_words, warp_words = settings.gpu_block_shots // (2 if packed else 1), THREAD_WORDS * warp_threads
    rows = min(settings.gpu_block_nodes, MAX_WARPS * warp_words // row_words)
    words = rows * row_words
    return rows, min(max(settings.gpu_warps, words // warp_words), ceil_div(words, warp_threads))


@per_model
def is_packed(model: Model, precision: str) -> bool:
    """Returns whether the kernels of packed_min_sum.py can decode the model."""
    return bool(
        precision == "int16"
        and np.diff(model.checks.indptr).max(initial=0) <= packed_min_sum.MAX_NODE_DEGREE
        and np.bincount(model.checks.indices).max(initial=0) <= packed_min_sum.MAX_CHECK_DEGREE
    )


@per_model
def tables_of(model: Model, precision: str, device: torch.device) -> dict[str, torch.Tensor]:
    """Returns the graph on the device, with its edges both node by node and, at their places, check by check."""
    graph, saturation = graph_of(model, GPU_BLOCK), arithmetic.SATURATION[precision]
    checks = graph.checks
    priors = arithmetic.priors(model, precision)[graph.mechanisms]
    degrees = np.bincount(checks.indices, minlength=model.num_detectors)
    if degrees.max(initial=0) > MAX_CHECK_DEGREE:
        raise BadInput(f"detector {degrees.argmax()} has over {MAX_CHECK_DEGREE:,} error mechanisms; split it")
    starts = np.cumsum(np.append(0, (degrees + 7) // 8))
    places = np.empty(model.num_edges, np.int64)
    padding_before = 8 * starts[:-1] - (np.cumsum(degrees) - degrees)
    places[np.argsort(checks.indices, kind="stable")] = np.arange(model.num_edges) + np.repeat(padding_before, degrees)
    place_nodes = np.zeros(8 * starts[-1] + 8, np.int32)  # with a byte's worth of padding that belongs to no check
    place_priors = np.full(len(place_nodes), saturation.impossible, priors.dtype)
    place_nodes[places] = np.repeat(np.arange(model.num_mechanisms), np.diff(checks.indptr))
    place_priors[places] = priors[place_nodes[places]]
    by_place = csc_array((checks.data, (checks.indices, places)), shape=(model.num_detectors, len(place_nodes)))
    min1, min2, argmin = initial_minima(by_place, place_priors, saturation.message)
    arrays: dict[str, NDArray[Any]] = {
        "node_starts": checks.indptr.astype(np.int32),
        "node_keys": graph.keys.astype(np.int32),
        "node_priors": priors,
        "node_weights": graph.weights,
        "node_observables": graph.observables,
        "mechanism_nodes": np.argsort(graph.mechanisms).astype(np.int32),
        "edge_checks": checks.indices.astype(np.int32),
        "edge_places": places.astype(np.int32),
        "check_starts": starts.astype(np.int32),
        "place_nodes": place_nodes,
        "place_priors": place_priors,
        "initial_min1": min1,
        "initial_min2": min2,
        "initial_argmin": argmin.astype(np.int16),
    }
    return {name: torch.tensor(array.ravel(), device=device) for name, array in arrays.items()}


class Batch:
    """A slot for each of `batch_size` shots, and two rings. `settings.device_bytes` counts what is allocated here.

    `warp_threads` and `may_pack` let tests and benchmarks reach the launches of another vendor or of other models.
    """

    def __init__(
        self,
        model: Model,
        settings: Settings,
        device: torch.device,
        record_words: int,
        counting: Counting | None = None,
        warp_threads: int = WARP_THREADS,
        may_pack: bool = True,
    ) -> None:
        self._settings = settings
        self.packed = may_pack and is_packed(model, settings.precision)
        self._is_nvidia = warp_threads == 32
        rows, self._warps = tiling(settings, self.packed, warp_threads)
        observable_words, queue_bytes = ceil_div(model.num_observables, 64), ceil_div(model.num_detectors, 8)
        if counting is not None:
            queue_bytes = 8 * (ceil_div(model.num_detectors, 64) + observable_words + 1)
        self.width = settings.batch_size  # the slots in use
        self.ring_rows = RING_BATCHES * settings.batch_size
        tables, saturation = tables_of(model, settings.precision, device), arithmetic.SATURATION[settings.precision]
        shots, number = settings.gpu_block_shots, getattr(torch, settings.precision)
        tiles, sign_bytes = ceil_div(self.width, shots), len(tables["place_nodes"]) // 8 - 1
        if tiles > MAX_TILES:
            raise Infeasible(
                f"a GPU takes at most {MAX_TILES:,} tiles of gpu_block_shots = {shots}; "
                f"use a batch_size of {MAX_TILES * shots:,} or less"
            )

        def zeros(dtype: torch.dtype, *shape: int) -> torch.Tensor:
            return torch.zeros(shape, dtype=dtype, device=device)

        self._tiled = {
            "slots": zeros(torch.int16, tiles, SLOT_ROWS.value, shots),
            "evidence": zeros(number, tiles, model.num_mechanisms, shots),
            "min1": zeros(number, tiles, model.num_detectors, shots),
            "min2": zeros(number, tiles, model.num_detectors, shots),
            "argmin": zeros(torch.int16, tiles, model.num_detectors, shots),
            "syndromes": zeros(torch.uint8, tiles, model.num_detectors, shots),
            "signs": zeros(torch.uint8, tiles, sign_bytes, shots),
        }
        self.arguments: dict[str, Any] = {
            **tables,
            **self._tiled,
            "records": zeros(torch.int64, self.width, record_words),
            "best_weights": zeros(torch.int64, self.width),
            "pass_ages": zeros(torch.int32, self.width),
            "counters": zeros(torch.int64, COUNTERS.value + (ITERATION_BINS if counting else 0)),
            "queue": zeros(torch.uint8, self.ring_rows, queue_bytes),
            "log": zeros(torch.int64, self.ring_rows, record_words),
            "leg_keys": torch.tensor(arithmetic.leg_keys(settings).astype(np.int16), device=device),
            "num_nodes": model.num_mechanisms,
            "num_checks": model.num_detectors,
            "num_bytes": sign_bytes,
            "observable_words": observable_words,
            "record_words": record_words,
            "ring_rows": self.ring_rows,
            "queue_bytes": queue_bytes,
            **{name: getattr(settings, name) for name in ("pre_iterations", "leg_iterations", "legs", "solutions")},
            "trusted_iterations": settings.trusted_iterations,
            "SHOTS": shots,
            "NODES": rows,
            "SAMPLED": counting is not None,
            "MAX_MESSAGE": saturation.message,
            "MAX_EVIDENCE": saturation.evidence,
            "IMPOSSIBLE": saturation.impossible,
        }
        if counting is not None:
            self.arguments["counters"][COUNT_BELOW.value].fill_(counting.shots)
            self.arguments["counters"][LOG_ALL.value].fill_(int(counting.log_all))

    def launches(self) -> list[Launch]:
        """Returns the three launches of an iteration. A fused multiply-add would round differently."""
        sizes, kernels = self.arguments, packed_min_sum if self.packed else min_sum
        tiles = ceil_div(self.width, self._settings.gpu_block_shots)
        options = {"num_warps": self._warps, "enable_fp_fusion": False}
        budget = {"maxnreg": NVIDIA_REGISTERS} if self._is_nvidia and not self.packed else {}
        return [
            (kernels.update_variable_nodes, (ceil_div(sizes["num_nodes"], sizes["NODES"]), tiles), options),
            (kernels.update_check_nodes, (ceil_div(sizes["num_checks"], sizes["NODES"]), tiles), options | budget),
            (advance, (self.width,), options | {"num_warps": 4}),
        ]

    def release(self, available: int) -> None:
        """Lets the iterations that are enqueued from now on start the shots with tickets below `available`."""
        self.arguments["counters"][AVAILABLE.value].fill_(available)

    def iterate(self, count: int) -> None:
        """Enqueues `count` iterations. No argument of theirs changes until `compact`, so a graph can replay them."""
        calls = [
            (kernel[grid], [self.arguments[name] for name in kernel.arg_names], options)
            for kernel, grid, options in self.launches()
            if all(grid)
        ]
        for launch, arguments, options in calls * count:
            launch(*arguments, **options)

    def compact(self, width: int) -> None:
        """Moves the live shots, at most `width`, into the first `width` slots. No shot may be left to start."""
        shots = self._settings.gpu_block_shots
        live = self._tiled["slots"][:, STATUS.value].flatten()[: self.width] == LIVE.value
        movers = live[width:].nonzero().flatten() + width
        holes = (~live[:width]).nonzero().flatten()[: len(movers)]
        at_once = ceil_div(self._settings.batch_size, MOVE_SHARE)
        for source, target in zip(movers.split(at_once), holes.split(at_once), strict=True):
            for state in self._tiled.values():
                state[target // shots, :, target % shots] = state[source // shots, :, source % shots]
            for name in "records", "best_weights", "pass_ages":
                self.arguments[name][target] = self.arguments[name][source]
        self.width = width
