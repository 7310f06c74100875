"""The shots in flight on a GPU: the tensors that the kernels work on, under the names of the kernels' arguments."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csc_array

from workloads.errors import BadInput, Infeasible
from workloads.relay import arithmetic
from workloads.relay.bits import ceil_div
from workloads.relay.engines.gpu.min_sum import LIVE, SLOT_ROWS, STATUS, update_check_nodes, update_variable_nodes
from workloads.relay.engines.gpu.schedule import advance
from workloads.relay.engines.tanner_graph import graph_of, initial_minima, per_model
from workloads.relay.inputs.model import Model
from workloads.relay.settings import MOVE_SHARE, RING_BATCHES, Settings

MAX_CHECK_DEGREE = 2**16  # 16 bits of a place tell a check's edges apart
MAX_TILES = 2**16 - 1  # the second axis of a CUDA grid
WIDEST_WARP = 64  # AMD's
WARP_ELEMENTS = 1024  # of a tile, at most: more spill out of the registers, and are very slow to compile


@per_model
def tables_of(model: Model, precision: str, device: torch.device) -> dict[str, torch.Tensor]:
    """The graph on the device, with its edges both node by node and, at their places, check by check."""
    graph, saturation = graph_of(model), arithmetic.SATURATION[precision]
    checks = graph.checks
    priors = arithmetic.priors(model, precision)[graph.mechanisms]
    degrees = np.bincount(checks.indices, minlength=model.num_detectors)
    if degrees.max(initial=0) > MAX_CHECK_DEGREE:
        raise BadInput(f"detector {degrees.argmax()} has over {MAX_CHECK_DEGREE:,} error mechanisms; split it")
    starts = np.cumsum(np.append(0, (degrees + 7) // 8))
    places = np.empty(model.num_edges, np.int64)
    padding_before = 8 * starts[:-1] - (np.cumsum(degrees) - degrees)
    places[np.argsort(checks.indices, kind="stable")] = np.arange(model.num_edges) + np.repeat(padding_before, degrees)
    place_nodes = np.zeros(8 * starts[-1], np.int32)
    place_priors = np.full(8 * starts[-1], saturation.impossible, precision)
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
    """A slot for each of `batch_size` shots, and two rings. `settings.device_bytes` counts what is allocated here."""

    def __init__(self, model: Model, settings: Settings, device: torch.device, record_words: int) -> None:
        self._settings = settings
        self.width = settings.batch_size  # the slots in use
        self.ring_rows = RING_BATCHES * settings.batch_size
        tables, saturation = tables_of(model, settings.precision, device), arithmetic.SATURATION[settings.precision]
        shots, number = settings.gpu_block_shots, getattr(torch, settings.precision)
        tiles, sign_bytes = ceil_div(self.width, shots), len(tables["place_nodes"]) // 8
        if tiles > MAX_TILES:
            raise Infeasible(
                f"a GPU takes at most {MAX_TILES:,} tiles of gpu_block_shots = {shots}; "
                f"use a batch_size of {MAX_TILES * shots:,} or less"
            )

        def zeros(dtype: torch.dtype, *shape: int) -> torch.Tensor:
            return torch.zeros(shape, dtype=dtype, device=device)

        self._tiled = {
            "slots": zeros(torch.int32, tiles, SLOT_ROWS.value, shots),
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
            "counters": zeros(torch.int64, 3),
            "queue": zeros(torch.uint8, self.ring_rows, ceil_div(model.num_detectors, 8)),
            "log": zeros(torch.int64, self.ring_rows, record_words),
            "leg_keys": torch.tensor(arithmetic.leg_keys(settings).astype(np.int32), device=device),
            "num_nodes": model.num_mechanisms,
            "num_checks": model.num_detectors,
            "num_bytes": sign_bytes,
            "observable_words": ceil_div(model.num_observables, 64),
            "record_words": record_words,
            "ring_rows": self.ring_rows,
            "available": 0,
            **{name: getattr(settings, name) for name in ("pre_iterations", "leg_iterations", "legs", "solutions")},
            "SHOTS": shots,
            "NODES": settings.gpu_block_nodes,
            "MAX_MESSAGE": saturation.message,
            "MAX_EVIDENCE": saturation.evidence,
            "IMPOSSIBLE": saturation.impossible,
        }

    def launches(self) -> list[tuple[Any, tuple[int, ...], dict[str, Any]]]:
        """An iteration: each kernel, its grid and its options. A fused multiply-add would round differently."""
        settings, sizes = self._settings, self.arguments
        tiles = ceil_div(self.width, settings.gpu_block_shots)
        # A warp with no elements of its own would copy another's work, and read the state that the other rewrites.
        elements = settings.gpu_block_shots * settings.gpu_block_nodes
        warps = min(max(settings.gpu_warps, elements // WARP_ELEMENTS), ceil_div(elements, WIDEST_WARP))
        options = {"num_warps": warps, "enable_fp_fusion": False}
        return [
            (update_variable_nodes, (ceil_div(sizes["num_nodes"], settings.gpu_block_nodes), tiles), options),
            (update_check_nodes, (ceil_div(sizes["num_checks"], settings.gpu_block_nodes), tiles), options),
            (advance, (self.width,), options | {"num_warps": 4}),
        ]

    def iterate(self, count: int, available: int) -> None:
        """Enqueues `count` iterations, in which slots may start the shots with tickets below `available`."""
        self.arguments["available"] = available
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
            for state in self.arguments["records"], self.arguments["best_weights"]:
                state[target] = state[source]
        self.width = width
