"""The contractor's parameters. Those for one kind of device are accepted, and do nothing, on the other."""

from dataclasses import dataclass
from functools import partial

from search_spaces.parameters import Choice, Integer, PowerOfTwo
from workloads.errors import BadInput
from workloads.support.settings import DEVICES, CheckedSettings, parameter

SMALLEST_TILE_BYTES = 2**6

_group = partial(parameter, when="plan == 'distribute' or group_size != 1")
_answer = partial(parameter, changes_answer=True)
_cpu = partial(parameter, searched="cpu")
_gpu = partial(parameter, searched="gpu")


def _sizes(*values: int) -> Choice:
    return Choice(values, ordered=True)


@dataclass(frozen=True)
class Settings(CheckedSettings):
    """One configuration of the contractor. Making one raises BadInput for a value that is not allowed."""

    devices: int = parameter(1, DEVICES, "GPUs, or CPU cores")
    plan: str = parameter(
        "auto",
        Choice(["slice", "distribute", "auto"]),
        "how devices share the work; auto mixes the two ways",
        when="devices > 1",
    )
    group_size: int = parameter(
        0, Integer(0, 2**16), "devices to a slice; 0: the planner's choice", when="plan == 'auto'"
    )
    distribute_from_bytes: int = _group(
        2**20, Integer(1, 2**50), "smaller tensors stay whole on each device", suggested=PowerOfTwo(2**16, 2**28)
    )
    overlap_chunks: int = _group(8, Integer(1, 256), "pieces in which an exchange arrives", suggested=PowerOfTwo(1, 32))
    precision: str = _answer("double", Choice(["single", "double"]), "a study holds single to its tolerance")
    layout: str = parameter(
        "lifetime", Choice(["lifetime", "operand"]), "a result's modes go by when they are contracted, or as given"
    )
    cpu_tile_bytes: int = _cpu(
        2**16, Integer(SMALLEST_TILE_BYTES, 2**24), "of a tile that a core gathers", suggested=PowerOfTwo(2**13, 2**20)
    )
    # A GPU's tiles shrink to fit a step, and to fit the registers of their warps.
    gpu_tile_m: int = _gpu(64, _sizes(32, 64, 128, 256), "rows of a program's tile", suggested=_sizes(64, 128))
    gpu_tile_n: int = _gpu(64, _sizes(16, 32, 64, 128), "its columns, in real numbers", suggested=_sizes(32, 64))
    gpu_tile_k: int = _gpu(
        32, _sizes(16, 32, 64), "the real numbers that it sums over at a time", suggested=_sizes(16, 32)
    )
    gpu_warps: int = _gpu(4, _sizes(2, 4, 8), "warps that run one program", suggested=_sizes(4, 8))
    gpu_graphs: bool = _gpu(False, Choice([False, True]), "replay a slice's launches as one CUDA or HIP graph")
    gpu_blas_from: int = _gpu(
        0,
        Integer(0, 2**30),
        "a step whose m, n and k all reach this goes to the vendor's GEMM; 0: none does",
        suggested=_sizes(0, 128, 1024),
    )
    gpu_dot: str = _answer(
        "ieee", Choice(["ieee", "tf32x3"]), "tf32x3 uses NVIDIA's tensor cores", when="precision == 'single'"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.plan == "auto" and self.group_size and self.devices % self.group_size:
            raise BadInput(f"group_size = {self.group_size} does not divide devices = {self.devices}; change either")

    @property
    def group_sizes(self) -> list[int]:
        """The numbers of devices to a slice that the planner may choose from."""
        stated = {"slice": 1, "distribute": self.devices, "auto": self.group_size}[self.plan]
        if stated:
            return [stated]
        return [size for size in range(1, self.devices + 1) if self.devices % size == 0]

    def element_bytes(self, is_complex: bool) -> int:
        """Returns the size of one entry of a tensor in this precision."""
        return (4 if self.precision == "single" else 8) * (2 if is_complex else 1)
