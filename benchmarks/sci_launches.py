"""The Triton launches that selected CI's GPU engine makes, recorded without running them."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from triton.runtime.jit import JITFunction

from workloads.sci.engines.gpu.engine import GpuEngine
from workloads.sci.hamiltonian.integrals import Filling, Hamiltonian
from workloads.sci.settings import Settings

if TYPE_CHECKING:
    from machine_code import MachineCode


class Launch(NamedTuple):
    kernel: Any
    arguments: dict[str, Any]
    options: dict[str, Any]


def launches(orbitals: int, tile: int) -> list[Launch]:
    """Returns the distinct launches of a round. Only the number of words in a determinant follows from `orbitals`."""
    made = {}

    def record(kernel: Any, *values: Any, grid: Any, warmup: bool, **options: Any) -> None:
        launch = Launch(kernel, dict(zip(kernel.arg_names, values, strict=True)), options)
        made[variant(launch)] = launch

    small = Hamiltonian(Filling(2, 1, 1), 0.0, np.eye(2), np.ones((3, 3)))
    engine = GpuEngine(small, "cpu").with_settings(Settings(tile=tile))
    engine._filling = Filling(orbitals, 1, 1)  # the tables of so many orbitals would take seconds, and no kernel runs
    keys, values = torch.zeros((1, engine._filling.words), dtype=torch.int64), torch.ones(1, dtype=torch.float64)
    with (
        mock.patch.object(JITFunction, "run", record),
        mock.patch.object(torch.Tensor, "new_empty", torch.Tensor.new_zeros),
    ):
        engine.generate(keys, values, values, engine.count(keys, values), 1)
        engine.sum_duplicates(keys, values)
        engine.multiply(torch.arange(2), torch.zeros(1, dtype=torch.int32), values, values)
        engine.locate(engine.index(keys), keys)
    return list(made.values())


def variant(launch: Launch) -> tuple:
    """Returns what sets a launch's machine code apart from that of others."""
    return launch.kernel.__name__, *(value for name, value in launch.arguments.items() if name.isupper())


def label(launch: Launch) -> str:
    uses = {"WRITE": ("counting", "writing"), "WEIGHTED": ("duplicates", "matrix")}
    return ", ".join(
        [launch.kernel.__name__, *(uses[key][launch.arguments[key]] for key in uses if key in launch.arguments)]
    )


def inner_work(launch: Launch, code: "MachineCode") -> tuple[str, Sequence[str], float] | None:
    """Returns a launch's unit of work, the instructions that repeat for it, and a thread's units in one pass."""
    name, given = launch.kernel.__name__, launch.arguments
    loops = [code.instructions[loop.start : loop.stop] for loop in code.loops]
    if name == "generate_couplings":
        # The loop over doubles comes after that over singles, and loads two orbitals of one byte for each entry.
        entries = given["TILE"] / code.threads
        return "table entry", [loop for loop in loops if _loads(loop).count(1) == 2 * entries][-1], entries
    if name == "take_rows":
        return "word", code.instructions, given["BLOCK"] / code.threads
    if name == "list_electrons":
        return None
    # The compilers unroll these loops, so their loads tell how much one pass does.
    unit, unit_bytes = (
        ("halving", 8 * given["WORDS"]) if name == "search" else ("entry", 20 if given["WEIGHTED"] else 16)
    )
    longest = max(loops, key=len)
    return unit, longest, sum(_loads(longest)) / unit_bytes


def _loads(instructions: Sequence[str]) -> list[int]:
    """Returns the bytes of each vector load from device memory."""
    sizes = {"U8": 1, "ubyte": 1, "64": 8, "dwordx2": 8, "128": 16, "dwordx4": 16}
    found = (re.match(r"(?:LDG\.E\.?|global_load_|buffer_load_)(\w*)", each) for each in instructions)
    return [sizes.get(each[1], 4) for each in found if each]
