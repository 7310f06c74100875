"""Which kernels make a product, and with what arguments."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from triton import cdiv
from triton.runtime.errors import OutOfResources

from workloads.errors import Infeasible
from workloads.support.sizes import power_of_two_within
from workloads.tensor_network.engines.gpu import tiling
from workloads.tensor_network.engines.gpu.binary_gemm import binary_gemm
from workloads.tensor_network.engines.gpu.bounds import bound_result
from workloads.tensor_network.engines.gpu.gemm import clear_result, gemm
from workloads.tensor_network.engines.gpu.loop import loop
from workloads.tensor_network.engines.gpu.vendor_gemm import PanelProduct, is_exact, pack
from workloads.tensor_network.engines.interface import Axes, Product, ProductCall, extent, fuse, offsets
from workloads.tensor_network.settings import Settings
from workloads.tensor_network.torch_tensors import as_reals

BLOCK = 1024  # real numbers, for a program of a kernel that is no GEMM
BUSY_PROGRAMS = 1024  # a GEMM with far fewer tiles shares out its sum too (split-K)
PART_DEPTH = 512  # real numbers in a program's part of a sum, at least
PLENTY_OF_PROGRAMS = 4096  # where more tiles remain, a program makes several
MOST_PROGRAM_TILES = 16
MOST_PROGRAMS = 2**22  # in one launch: AMD counts its threads in 32 bits
LONGEST_32_BIT_TENSOR = 2**30  # real numbers
VECTOR_BYTES = 16  # the widest load
_NVIDIA_REGISTERS = 255  # all that a thread can have
_PACKED_TILE = 32  # elements
_OPERAND_GROUPS = ("m", "k"), ("k", "n")  # the rows and columns of A, and of B


@dataclass(frozen=True, eq=False)
class Launch:
    """One kernel with its grid size, its arguments and Triton's options. Calling it launches the kernel."""

    kernel: Any
    programs: int
    arguments: dict[str, Any]
    options: dict[str, Any]

    def __call__(self) -> None:
        for first in range(0, self.programs, MOST_PROGRAMS):
            self.arguments["first"] = first
            try:
                self.kernel[min(self.programs - first, MOST_PROGRAMS),](**self.arguments, **self.options)
            except OutOfResources as error:
                raise Infeasible(f"the tiles are too large for this GPU: {error}") from None


def _launch(kernel: Any, programs: int, known: dict[str, Any], warps: int = 4, stages: int = 1) -> Launch:
    """Returns the launch of `kernel` with those of the `known` arguments that it takes."""
    options = {"num_warps": warps, "num_stages": stages, "enable_fp_fusion": True}
    # Unless it is given a limit, ptxas spills a few registers of these GEMMs to let one more program run.
    single_gemm = kernel in (gemm, binary_gemm) and known["arena"].itemsize == 4
    if single_gemm and (stages == 1 or known["WIDTH"] == 1) and not torch.version.hip:
        options["maxnreg"] = _NVIDIA_REGISTERS
    return Launch(kernel, programs, {name: known[name] for name in kernel.arg_names}, options)


class Launches:
    """Turns calls into launches on one arena, and keeps the tables and panels that they share."""

    def __init__(
        self,
        arena: torch.Tensor,
        exponents: torch.Tensor,
        bounds: torch.Tensor,
        shifts: torch.Tensor,
        settings: Settings,
    ) -> None:
        self._arena, self._settings, self._width = arena, settings, 2 if arena.is_complex() else 1
        self._tables: dict[Axes, tuple[torch.Tensor, int]] = {}
        self._common = {
            "arena": as_reals(arena),
            "exponents": exponents,
            "bounds": bounds,
            "shifts": shifts,
            "first": 0,
        }
        self._common |= {"WIDTH": self._width, "DOT": settings.gpu_dot if settings.precision == "single" else "ieee"}

    def of(self, call: ProductCall) -> Iterator[Launch | PanelProduct]:
        """Yields the launches that make one call, in order."""
        product, groups = call.product, tiling.axis_groups(call.product)
        known = self._common | dict(zip(("a_tensor", "b_tensor", "c_tensor"), call.tensors, strict=True))
        known["rows"] = torch.tensor(call.rows, dtype=torch.int64, device=self._arena.device)
        known["WIDE"] = _longest_tensor(product) * self._width > LONGEST_32_BIT_TENSOR
        for name, axes in groups.items():
            table, inner = self._table(axes)
            known |= {f"{name}_table": table, f"{name}_count": extent(axes)}
            known |= {f"{name}_inner": inner, f"{name}_shift": inner.bit_length() - 1}
        reals = extent(product.batch + product.m + product.n) * self._width
        blocks, whole_result = len(call.rows) * cdiv(reals, BLOCK), known | {"count": reals, "BLOCK": BLOCK}
        if "m" not in groups:
            yield _launch(loop, blocks, known | {"BLOCK": BLOCK // self._width, "BINARY": reals.bit_count() == 1})
            return
        panel = tiling.panel_shape(product, self._settings)
        if panel and is_exact(self._arena.dtype):
            yield from self._vendor_gemm(call, known, panel)
            yield _launch(bound_result, blocks, whole_result)
            return
        launch = self._gemm(call, known)
        if launch.arguments["SPLIT_K"]:
            yield _launch(clear_result, blocks, whole_result)
            yield launch
            yield _launch(bound_result, blocks, whole_result)
        else:
            yield launch

    def _gemm(self, call: ProductCall, known: dict[str, Any]) -> Launch:
        product, width, warps = call.product, self._width, self._settings.gpu_warps
        m, n, k = (extent(axes) for axes in (product.m, product.n, product.k))
        tile = tiling.tile_shape(product, width, self._settings)
        tiles = len(call.rows) * extent(product.batch) * cdiv(m, tile.m) * cdiv(n * width, tile.n)
        parts = max(min(BUSY_PROGRAMS // tiles, k * width // PART_DEPTH), 1)
        known = known | {"TILE_M": tile.m, "TILE_N": tile.n, "TILE_K": tile.k}
        if not tiling.is_binary(product):
            depth = tile.k // width * cdiv(k * width, tile.k * parts)
            parts = cdiv(k, depth)
            return _launch(
                gemm, tiles * parts, known | {"parts": parts, "part_depth": depth, "SPLIT_K": parts > 1}, warps
            )
        parts, shallow = power_of_two_within(parts), k * width <= tile.k
        program_tiles = power_of_two_within(min(tiles // PLENTY_OF_PROGRAMS, m // tile.m, MOST_PROGRAM_TILES))
        program_tiles = program_tiles if shallow else 1
        known |= {"parts": parts, "program_tiles": program_tiles, "SPLIT_K": parts > 1, "SHALLOW": shallow}
        known |= {"ADDING": bool(call.rows[:, 3].any()), **self._runs(call)}
        # A second stage loads the next tile meanwhile. Beside a deep sum of 32-bit numbers, its registers are too many.
        stages = 2 if shallow or self._settings.precision == "double" else 1
        return _launch(binary_gemm, tiles // program_tiles * parts, known, warps, stages)

    def _runs(self, call: ProductCall) -> dict[str, Any]:
        """Returns the widest loads of A and stores of C for which their runs are contiguous and aligned."""
        product, most = call.product, VECTOR_BYTES // self._arena.itemsize
        along_m = bool(product.m) and product.m[-1].a == 1
        *outer, inner = fuse(axis._replace(b=0, c=0) for axis in (product.m if along_m else product.k)) or [None]
        a_run = 1
        if inner and inner.a == 1:
            others = (*outer, *product.batch, *(product.k if along_m else product.m))
            a_run = int(np.gcd.reduce([most, inner.extent, *(axis.a for axis in others), *call.rows[:, 0]]))
        c_run = int(np.gcd.reduce([most, extent(product.n), *call.rows[:, 2]]))
        return {"ALONG_M": along_m, "A_RUN": a_run * self._width, "C_RUN": c_run * self._width}

    def _vendor_gemm(
        self, call: ProductCall, known: dict[str, Any], panel: tiling.Shape
    ) -> Iterator[Launch | PanelProduct]:
        """Yields the products of all panels, each after the packing of those that are not in place already."""
        product = call.product
        sizes = {name: extent(getattr(product, name)) for name in "mnk"}
        corners = [range(0, size, step) for size, step in zip(sizes.values(), panel, strict=True)]
        packed: list[tuple[int, int, int] | None] = [None, None]
        for (*starts, adding), (number, batch) in itertools.product(
            call.rows.tolist(), enumerate(offsets(product.batch).T.tolist())
        ):
            c = self._arena[starts[2] + number * sizes["m"] * sizes["n"] :][: sizes["m"] * sizes["n"]].view(
                sizes["m"], -1
            )
            for corner in itertools.product(*corners):
                at = dict(zip("mnk", corner, strict=True))
                side = {name: min(step, sizes[name] - at[name]) for name, step in zip("mnk", panel, strict=True)}
                operands = []
                for operand, (row, column) in enumerate(_OPERAND_GROUPS):
                    operands.append(self._panels[operand, : side[row] * side[column]].view(side[row], side[column]))
                    place = starts[operand] + batch[operand], at[row], at[column]
                    if packed[operand] != place:
                        packed[operand] = place
                        yield _packing(known, operand, place, operands[-1])
                block = c[at["m"] : at["m"] + side["m"], at["n"] : at["n"] + side["n"]]
                yield PanelProduct(operands[0], operands[1], block, bool(adding or at["k"]))

    @cached_property
    def _panels(self) -> torch.Tensor:
        try:
            return self._arena.new_empty((2, tiling.PANEL_ELEMENTS))
        except torch.OutOfMemoryError as error:
            raise MemoryError("the panels for the vendor's GEMM do not fit; set device_memory lower") from error

    def _table(self, axes: Axes) -> tuple[torch.Tensor, int]:
        """Returns the table of offsets of `axes` on the device, and the length of its inner half."""
        if axes not in self._tables:
            outer, inner = tiling.halves(axes)
            pairs = np.concatenate([offsets(inner)[:2].T, offsets(outer)[:2].T])
            self._tables[axes] = torch.tensor(pairs.reshape(-1), device=self._arena.device), extent(inner)
        return self._tables[axes]


def _packing(known: dict[str, Any], operand: int, place: tuple[int, int, int], panel: torch.Tensor) -> Launch:
    """Returns the launch that fills `panel` from A (operand 0) or B, at a `place` of (offset, row, column)."""
    (height, length), (row, column) = panel.shape, _OPERAND_GROUPS[operand]
    own: dict[str, Any] = dict(zip(("start", "top", "left"), place, strict=True))
    own |= {"panel": as_reals(panel), "height": height, "length": length, "SIDE": operand, "TILE": _PACKED_TILE}
    own |= {"row_table": known[f"{row}_table"], "row_inner": known[f"{row}_inner"]}
    own |= {"column_table": known[f"{column}_table"], "column_inner": known[f"{column}_inner"]}
    return _launch(pack, cdiv(height, _PACKED_TILE) * cdiv(length, _PACKED_TILE), known | own)


def _longest_tensor(product: Product) -> int:
    """Returns the most elements that lie between the first and the last of A, B or C."""
    axes = product.batch + product.m + product.n + product.k
    return 1 + max(sum((axis.extent - 1) * axis[tensor] for axis in axes) for tensor in (1, 2, 3))
