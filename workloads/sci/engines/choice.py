"""The engine for a rank's device."""

from runners.rank import Rank
from workloads.errors import BadInput
from workloads.sci.engines.interface import Engine
from workloads.sci.hamiltonian.excitation_tables import building_bytes
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.support.device_memory import usable_bytes
from workloads.support.engines import load_engine


def make_engine(hamiltonian: Hamiltonian, rank: Rank) -> Engine:
    """The engine for the device of `rank`. All ranks call it. Raises BadInput if its tables do not fit there."""
    needed, free = building_bytes(hamiltonian, rank.device.kind), usable_bytes(rank)
    if needed > free:
        raise BadInput(
            f"the excitation tables of {hamiltonian.filling.orbitals} orbitals need about {needed / 1e9:.3g} GB, and a "
            f"device has {free / 1e9:.3g} GB to spare; use fewer orbitals, or orbitals with symmetry"
        )
    return load_engine("workloads.sci.engines", rank.device.kind, rank.torch_device, hamiltonian)
