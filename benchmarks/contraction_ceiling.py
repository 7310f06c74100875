"""The least time that the contractor's launches can take on a GPU, by their machine code and the memory's bandwidth.

Nothing here runs a kernel, so every time is an estimate. docs/benchmarks/gpu-static.md gives the method.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from machine_code import TARGETS, MachineCode, compile_launch

from workloads.tensor_network.engines.gpu.engine import GpuEngine
from workloads.tensor_network.engines.gpu.launches import Launch
from workloads.tensor_network.engines.interface import Product, ProductCall, extent
from workloads.tensor_network.paths.tree import Graph
from workloads.tensor_network.planning.layout import arrange
from workloads.tensor_network.planning.plan import Plan
from workloads.tensor_network.planning.shards import strides_of
from workloads.tensor_network.settings import Settings

MEMORY_BYTES_PER_SECOND = {"sm_90": 3.35e12, "gfx942": 5.3e12}
# For one lane in one cycle: the bytes of shared memory, and the multiply-adds of the matrix cores. NVIDIA's are counted
# at its plain rate of double precision, half of what its data sheet gives them.
_SHARED_BYTES = {"sm_90": 1, "gfx942": 2}
_MATRIX_MULTIPLY_ADDS = {"sm_90": 0.5, "gfx942": 2}
_LARGE_ARENA_BYTES = 2**31  # never touched; in a smaller one, AMD's compiler would use 32-bit addresses

_compiled: dict[tuple, MachineCode] = {}


@dataclass(frozen=True)
class StepBound:
    """What limits one step: issuing its instructions, or moving each operand and the result once."""

    issue_seconds: float
    memory_seconds: float
    kernels: Sequence[MachineCode]  # of its launches

    @property
    def seconds(self) -> float:
        return max(self.issue_seconds, self.memory_seconds)


def engine_for(dtype: str, **parameters) -> GpuEngine:
    """Returns an engine that only makes launches."""
    settings = Settings(precision="single" if dtype in ("float32", "complex64") else "double", **parameters)
    return GpuEngine(_LARGE_ARENA_BYTES // np.dtype(dtype).itemsize + 1, 3, np.dtype(dtype), settings, "cpu")


def step(m: Sequence[int], n: Sequence[int], k: Sequence[int]) -> Product:
    """Returns a product of modes of these sizes, whose summed ones lie scattered through A, as in a circuit."""
    graph = Graph((), (), (*m, *n, *k))
    kept, summed = range(len(m) + len(n)), range(len(m) + len(n), len(graph.sizes))
    a = tuple(np.random.default_rng(0).permutation([*kept[: len(m)], *summed]).tolist())
    b = (*summed, *kept[len(m) :])
    return arrange(graph, strides_of(graph, a), strides_of(graph, b), frozenset(kept), sorted)[1]


def variant(launch: Launch) -> tuple:
    """Returns what sets a launch's machine code apart from that of others."""
    constants = tuple(item for item in launch.arguments.items() if item[0].isupper())
    return launch.kernel.__name__, launch.arguments["arena"].dtype, constants, tuple(launch.options.items())


def compiled(launch: Launch, target: str) -> MachineCode:
    if (key := (variant(launch), target)) not in _compiled:
        _compiled[key] = compile_launch(launch.kernel, launch.arguments, launch.options, TARGETS[target])
    return _compiled[key]


def main_loop(code: MachineCode) -> range:
    """Returns the positions of the loop that multiplies, if there is one. AMD's atomics have small loops too."""
    multiplying = [loop for loop in code.loops if multiply_adds(code.instructions[loop.start : loop.stop])]
    return max(multiplying, key=len, default=range(0))


def multiply_adds(instructions: Sequence[str]) -> float:
    """Returns the real multiply-adds that a thread makes in these instructions."""
    plain = sum(bool(re.match(r"[FD]FMA|v_fmac?_f", each)) + 2 * each.startswith("v_pk_fma") for each in instructions)
    return plain + _matrix_multiply_adds(instructions)


def _matrix_multiply_adds(instructions: Sequence[str]) -> float:
    found = (re.match(r"(DMMA\.|v_mfma_f\d+_)(\d+)x(\d+)x(\d+)", each) for each in instructions)
    return sum(math.prod(map(int, each.groups()[1:])) / (32 if each[1] == "DMMA." else 64) for each in found if each)


def _shared_bytes(instruction: str) -> int:
    """Returns what a thread reads or writes in shared memory, with no credit where threads read the same word."""
    if found := re.match(r"(?:LDS|STS|LDGSTS)M?\b(\S*)", instruction):
        return 16 if re.search(r"\.(128|M88\.4)", found[1]) else 8 if re.search(r"\.(64|M88\.2)", found[1]) else 4
    if found := re.match(r"ds_(?:read|write)(2)?\w*_b(\d+)", instruction):
        return int(found[1] or 1) * int(found[2]) // 8
    return 0


def cycles(instructions: Sequence[str], target: str) -> float:
    """Returns the cycles for which a thread takes up a lane, or its share of the matrix cores or of shared memory."""
    return max(
        TARGETS[target].cycles(instructions),
        _matrix_multiply_adds(instructions) / _MATRIX_MULTIPLY_ADDS[target],
        sum(map(_shared_bytes, instructions)) / _SHARED_BYTES[target],
    )


def _issue_seconds(launch: Launch, target: str) -> float:
    """Counts every instruction outside the main loop once, and those inside for as many passes as the work needs."""
    code, given = compiled(launch, target), launch.arguments
    loop = main_loop(code)
    inside = code.instructions[loop.start : loop.stop]
    outside = [*code.instructions[: loop.start], *code.instructions[loop.stop :]]
    passes = given.get("k_count", 0)
    if "TILE_K" in given:
        depth = given.get("part_depth", given["k_count"] // given["parts"]) * given["WIDTH"]
        tiles = math.ceil(depth / given["TILE_K"]) * given.get("program_tiles", 1)
        needed = tiles * given["TILE_M"] * given["TILE_N"] * given["TILE_K"] / code.threads
        # The compiler may have unrolled the loop, or moved its last pass out of it.
        passes = math.ceil((needed - multiply_adds(outside)) / multiply_adds(inside))
    thread_cycles = cycles(outside, target) + passes * cycles(inside, target)
    return launch.programs * code.threads / TARGETS[target].ceiling(thread_cycles)


def step_bound(engine: GpuEngine, call: ProductCall, element_bytes: int, target: str) -> StepBound:
    launches, product = list(engine.launches.of(call)), call.product
    axes = product.batch + product.m + product.n + product.k
    a, b, c = (extent(axis for axis in axes if axis[tensor]) for tensor in (1, 2, 3))
    memory_seconds = (a + b + c * len(launches)) * element_bytes / MEMORY_BYTES_PER_SECOND[target]
    issue_seconds = sum(_issue_seconds(launch, target) for launch in launches)
    return StepBound(issue_seconds, memory_seconds, [compiled(launch, target) for launch in launches])


def plan_bounds(plan: Plan, target: str) -> list[StepBound]:
    """Returns the bound of each step of an unsliced plan for one device."""
    element_bytes = plan.settings.element_bytes(plan.is_complex)
    engine = engine_for(np.dtype(f"{'c' if plan.is_complex else 'f'}{element_bytes}").name)
    rows = ([*(plan.offsets[tensor, ""] for tensor in (*each.operands, each.result)), 0] for each in plan.steps)
    calls = (ProductCall(each.product, (0, 1, 2), np.array([row])) for each, row in zip(plan.steps, rows, strict=True))
    return [step_bound(engine, call, element_bytes, target) for call in calls]


def searched_launches(dtype: str, awkward: bool) -> Iterator[Launch]:
    """Yields the launches of every searched tile on each kind of step, with repeats.

    An `awkward` step needs the most registers: it has 64-bit offsets, is not aligned for vector loads, and adds to C.
    """
    names = ("gpu_tile_m", "gpu_tile_n", "gpu_tile_k", "gpu_warps")
    m, odd_m = ((2,) * 28, (3,) * 17) if awkward else ((2,) * 20, (3,) * 10)
    steps = [step(m, (2,) * 3, (2,) * 3), step(m, (2,) * 6, (2,) * 3), step(m, (2,) * 6, (2,) * 4)]
    steps += [step(m, (2,) * 7, (2,) * 7), step(odd_m, (5,) * 3, (7,) * 3), step((2,) * 7, (2,) * 6, m)]
    rows = np.array([[awkward, 0, awkward, awkward]], np.int64)
    for values in itertools.product(*(Settings.declared[name].suggested.values for name in names)):
        engine = engine_for(dtype, **dict(zip(names, values, strict=True)))
        for product in steps:
            yield from engine.launches.of(ProductCall(product, (0, 1, 2), rows))
