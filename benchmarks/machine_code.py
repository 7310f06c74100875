"""Compiles a Triton launch for a GPU that need not be present, and reads its machine code.

Triton bundles all the tools. Nothing here runs a kernel, so every rate that follows from it is an estimate.
"""

import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import create_function_from_signature

# On sm_90, these go to the integer and logic pipe, and these to that of double precision. Each has half the lanes.
_HALF_RATE_PIPES = (
    re.compile(r"(IADD3|VIADDMNMX|VIMNMX3?|IMNMX|FMNMX|IABS|LOP3|PLOP3|SHF|PRMT|LEA|F?SEL|[IF]SETP?|SGXT|BMSK)\b"),
    re.compile(r"(DFMA|DADD|DMUL|DSETP)\b"),
)


@dataclass(frozen=True)
class CompileTarget:
    """A GPU architecture, with the data sheet's figures for one model of it."""

    backend: str
    architecture: int | str
    warp_threads: int
    model: str
    lanes: int  # threads that the whole device can issue an instruction for in one cycle
    hertz: float  # at its highest clock

    def cycles(self, instructions: Sequence[str]) -> int:
        """The fewest cycles for which a thread's `instructions` take up a lane, where nothing waits for memory."""
        if self.backend == "hip":  # scalar and memory instructions are issued beside the vector ones
            return sum(instruction.startswith("v_") for instruction in instructions)
        in_pipes = (sum(bool(pipe.match(instruction)) for instruction in instructions) for pipe in _HALF_RATE_PIPES)
        return max(len(instructions), 2 * max(in_pipes))

    def ceiling(self, cycles_per_unit: float) -> float:
        """The units of work in a second that the device cannot exceed, if each takes up a lane for so many cycles."""
        return self.lanes * self.hertz / cycles_per_unit


TARGETS = {
    "sm_90": CompileTarget("cuda", 90, 32, "H100 SXM", 132 * 128, 1.98e9),
    "gfx942": CompileTarget("hip", "gfx942", 64, "MI300X", 304 * 64, 2.1e9),
    "gfx950": CompileTarget("hip", "gfx950", 64, "MI355X", 256 * 64, 2.4e9),
}


@dataclass(frozen=True)
class MachineCode:
    """One compiled kernel. An instruction is a line of assembly that starts with its operation, with no predicate."""

    threads: int  # of a program
    registers: int  # of a thread
    spill_bytes: int  # of a thread's stack, which is in device memory
    shared_bytes: int  # of a program
    instructions: Sequence[str]
    loops: Sequence[range]  # of positions in `instructions`, by their starts
    stages: Mapping[str, Any]  # what each stage of the compiler gave: "ttgir", "ptx", "amdgcn" and so on

    @property
    def inner_loops(self) -> list[Sequence[str]]:
        """The instructions of each loop that holds no other, in the order of the code."""

        def holds_another(loop: range) -> bool:
            return any(other != loop and loop.start <= other.start and other.stop <= loop.stop for other in self.loops)

        return [self.instructions[loop.start : loop.stop] for loop in self.loops if not holds_another(loop)]


def compile_launch(
    kernel: Any, arguments: Mapping[str, Any], options: Mapping[str, Any], target: CompileTarget
) -> MachineCode:
    """What `kernel[grid](**arguments, **options)` would run on `target`, specialised as Triton's launcher does it.

    The tensors among the arguments may be on the CPU. Those that the kernel does not take are passed over.
    """
    if target.backend == "hip":  # as an engine does under ROCm, which has no such option
        options = {name: value for name, value in options.items() if name != "maxnreg"}
    gpu = GPUTarget(target.backend, target.architecture, target.warp_threads)
    backend = triton.compiler.make_backend(gpu)
    bind = create_function_from_signature(kernel.signature, kernel.params, backend)
    bound = bind(**{name: arguments[name] for name in kernel.arg_names if name in arguments}, **options)
    parsed, kinds, constants, attributes = kernel._pack_args(backend, dict(options), *bound)
    built = triton.compile(triton.compiler.ASTSource(kernel, kinds, constants, attributes), gpu, parsed.__dict__)
    read = _read_nvidia if target.backend == "cuda" else _read_amd
    registers, spill_bytes, lines = read(built.asm)
    threads = built.metadata.num_warps * target.warp_threads
    return MachineCode(threads, registers, spill_bytes, built.metadata.shared, *_instructions(lines), built.asm)


def _read_nvidia(stages: Mapping[str, Any]) -> tuple[int, int, list[str]]:
    """A thread's registers and bytes of stack, and the lines of labels and instructions."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(stages["cubin"])
        file.flush()
        tools = triton.knobs.nvidia
        usage = subprocess.check_output([tools.cuobjdump.path, "--dump-resource-usage", file.name], text=True)
        listing = subprocess.check_output([tools.nvdisasm.path, "--print-code", file.name], text=True)
    found = re.findall(r"^(\.L_x_\d+:)|^\s+/\*[0-9a-f]+\*/\s+(?:@!?U?P\w+\s+)?(.*?)\s*;", listing, re.MULTILINE)
    lines = [label or instruction for label, instruction in found if instruction != "NOP"]
    return _number(r"REG:(\d+)", usage), _number(r"STACK:(\d+)", usage), lines


def _read_amd(stages: Mapping[str, Any]) -> tuple[int, int, list[str]]:
    listing = stages["amdgcn"]
    found = re.findall(r"^(\.LBB\w+:)|^\t([a-z]+_[^;\n]*)", listing, re.MULTILINE)
    lines = [label or instruction.strip() for label, instruction in found]
    return _number(r"\.vgpr_count:\s+(\d+)", listing), _number(r"\.private_segment_fixed_size:\s+(\d+)", listing), lines


def _number(pattern: str, text: str) -> int:
    return int(re.findall(pattern, text)[0])


def _instructions(lines: Sequence[str]) -> tuple[list[str], list[range]]:
    """The instructions without the labels, and the loops: each runs from a label to the last branch back to it."""
    instructions: list[str] = []
    labels: dict[str, int] = {}
    loop_ends: dict[int, int] = {}
    for line in lines:
        if line.endswith(":"):
            labels[line[:-1]] = len(instructions)
            continue
        instructions.append(line)
        branch = re.match(r"(?:BRA|s_c?branch).*(\.L\w+)", line)
        if branch and branch[1] in labels:
            loop_ends[labels[branch[1]]] = len(instructions)
    # NVIDIA's code ends with a branch to itself, which is never reached.
    return instructions, [range(start, end) for start, end in sorted(loop_ends.items()) if end - start > 1]
