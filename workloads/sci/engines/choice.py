"""The engine for a rank's device, and the memory that it may use there."""

from runners.meters import free_memory_bytes
from runners.rank import Rank
from workloads.errors import BadInput, require_gpu_libraries
from workloads.sci.engines.interface import Engine
from workloads.sci.hamiltonian.excitation_tables import building_bytes
from workloads.sci.hamiltonian.integrals import Hamiltonian


def make_engine(hamiltonian: Hamiltonian, rank: Rank) -> Engine:
    """The engine for the device of `rank`. All ranks call it. Raises BadInput if its tables do not fit there."""
    if rank.device.kind == "gpu":
        require_gpu_libraries()
    needed, free = building_bytes(hamiltonian, rank.device.kind), usable_bytes(rank)
    if needed > free:
        raise BadInput(
            f"the excitation tables of {hamiltonian.filling.orbitals} orbitals need about {needed / 1e9:.3g} GB, and a "
            f"device has {free / 1e9:.3g} GB free; use fewer orbitals, or orbitals with symmetry"
        )
    if rank.device.kind == "cpu":
        from workloads.sci.engines.cpu.engine import CpuEngine

        return CpuEngine(hamiltonian)
    from workloads.sci.engines.gpu.engine import GpuEngine

    return GpuEngine(hamiltonian, rank.torch_device)


def usable_bytes(rank: Rank, cap_bytes: int | None = None, engine: Engine | None = None) -> int:
    """What is free, with what `engine` holds, up to the cap. It is the same on all ranks, so that they plan alike."""
    free = min(rank.gather(free_memory_bytes(rank))) + (engine.resident_bytes if engine else 0)
    return min(free, cap_bytes or free)
