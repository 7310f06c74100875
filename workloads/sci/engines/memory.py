"""How `device_memory` is shared out.

The tables and what grows with the selected space stay on the device. Of the rest, half is for the batch in flight, a
quarter for merging sorted runs, and an eighth for results that wait for the next stage; what exceeds that is spilled.
The last eighth is slack for the allocator.
"""

from dataclasses import dataclass

from workloads.errors import Infeasible
from workloads.sci.hamiltonian.integrals import Filling
from workloads.sci.settings import TILES, Settings
from workloads.support.sizes import power_of_two_within

DAVIDSON_VECTORS, DAVIDSON_VECTORS_PER_STATE = 12, 5  # the second for each state after the first
NETWORK_FEATURES, NETWORK_EXAMPLES = 6, 1024  # the network's inputs, and the most determinants that it trains on
MAX_BATCH_COUPLINGS = 2**31 - 1  # positions within a batch are 32 bits wide
# The BLAS workspaces of a GPU, and its allocator's partly used segments.
GPU_LIBRARY_BYTES = 2**28
_SORT_COPIES = 6  # of its rows that a sort and an exchange hold at their peak
# Default batches stop growing here: a core is fastest within its caches, a GPU once launches no longer count.
_ENOUGH_BYTES = {"cpu": 2**27, "gpu": 2**33}
_ENOUGH_INFERRED = {"cpu": 2**12, "gpu": 2**18}


@dataclass(frozen=True)
class Costs:
    """Upper bounds on the bytes that one of each thing takes while it is worked on."""

    filling: Filling
    settings: Settings

    @property
    def row(self) -> int:
        """A key and its value, at rest."""
        return 8 * self.filling.words + 8

    @property
    def sorted_coupling(self) -> int:
        """A coupling while it is de-duplicated."""
        return _SORT_COPIES * self.row

    @property
    def located_coupling(self) -> int:
        """A coupling while its column of the matrix is looked up."""
        return 2 * self.row + 40 + 12 * (self.settings.prefetch + 1)

    @property
    def inferred(self) -> int:
        """A determinant while the selector ranks it."""
        shared = (self.settings.prefetch + 4) * self.row + 96 + 26 * self.filling.qubits
        if self.settings.selector != "network":
            return shared
        return shared + 16 * self.settings.width + 16 * self.filling.qubits + 32 * NETWORK_FEATURES

    @property
    def selected(self) -> int:
        """A selected determinant, in the old and new wavefunctions, their index, the top K and Davidson's vectors."""
        shortlist = 4 * self.row if self.settings.selector == "network" else 0
        return shortlist + 8 * self.row + 48 + 8 * self.filling.electrons + 8 * (2 * DAVIDSON_VECTORS + 10)

    @property
    def further_state(self) -> int:
        """What a selected determinant takes for each further state of its sector, in Davidson's vectors."""
        return 8 * (2 * DAVIDSON_VECTORS_PER_STATE + 8)

    @property
    def network(self) -> int:
        """The network in training: its weights, Adam's moments, and its examples with their hidden layer."""
        floats = (self.settings.width + NETWORK_FEATURES) * (3 * NETWORK_EXAMPLES + 8 * NETWORK_FEATURES)
        return 8 * floats if self.settings.selector == "network" else 0


@dataclass(frozen=True)
class Batches:
    """The batch sizes of one round."""

    generate_batch: int
    infer_batch: int
    energy_batch: int

    @classmethod
    def fitting(cls, costs: Costs, kind: str, cap_bytes: int, resident_bytes: int) -> "Batches":
        """The settings' own sizes and, for those left open, powers of two that fit a quarter of the cap.

        They are smaller where what is resident leaves a batch less than that.
        """
        room_bytes = min(cap_bytes // 4, (cap_bytes - resident_bytes) // 4 * 2)

        def sources(coupling_bytes: int) -> int:
            each = max(1, costs.filling.excitations) * coupling_bytes
            return power_of_two_within(min(room_bytes // each, max(_ENOUGH_BYTES[kind] // each, TILES["cpu"])))

        inferred = min(room_bytes // costs.inferred, _ENOUGH_INFERRED[kind])
        return cls(
            costs.settings.generate_batch or sources(costs.sorted_coupling),
            costs.settings.infer_batch or power_of_two_within(inferred),
            costs.settings.energy_batch or sources(costs.located_coupling),
        )


@dataclass(frozen=True)
class Budget:
    """One device's memory in one round. Making one raises Infeasible if what is resident fills the cap."""

    cap_bytes: int
    resident_bytes: int

    def __post_init__(self) -> None:
        if self.resident_bytes >= self.cap_bytes:
            raise Infeasible(
                f"the tables and the selected space take {self.resident_bytes:,} bytes, and device_memory is "
                f"{self.cap_bytes:,}; raise it or lower max_determinants"
            )

    @property
    def merge_bytes(self) -> int:
        return (self.cap_bytes - self.resident_bytes) // 4

    @property
    def buffer_bytes(self) -> int:
        return self.merge_bytes // 2

    def admit(self, name: str, size: int, rows: int, row_bytes: int) -> None:
        """Refuses the batch size `name` if its largest batch, of so many `rows`, does not fit."""
        cure = f"lower {name} or raise device_memory" if size > 1 else "raise device_memory"
        if rows * row_bytes > 2 * self.merge_bytes:
            raise Infeasible(
                f"{name} = {size:,} needs {rows * row_bytes:,} bytes, and device_memory = {self.cap_bytes:,} leaves "
                f"{2 * self.merge_bytes:,} for a batch; {cure}"
            )
        if rows > MAX_BATCH_COUPLINGS:
            raise Infeasible(f"{name} = {size:,} gives {rows:,} rows in a batch, and the limit is 2³¹ - 1; lower it")
