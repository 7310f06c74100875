"""An observable after Trotter steps of the transverse-field Ising model on a square lattice."""

import numpy as np

from workloads.tensor_network.inputs.circuit import Circuit, Gate, amplitude_network, lattice_bonds
from workloads.tensor_network.inputs.observable import read_paulis
from workloads.tensor_network.inputs.qsim import GATES
from workloads.tensor_network.network import Network


def ising_network(
    rows: int, columns: int, steps: int, coupling_angle: float, field_angle: float, observable: str | None
) -> Network:
    """Returns the network of ⟨0|U† O U|0⟩ for a Pauli `observable` O. Raises BadInput if that is malformed.

    A step of U is exp(i field_angle X) on each site, then exp(i coupling_angle ZZ) on each bond. Gates outside the
    observable's light cone cancel, and are left out.
    """
    paulis = dict(read_paulis(observable or f"Z{rows // 2 * columns + columns // 2}", rows * columns, "the lattice"))
    bonds = [bond for disjoint in lattice_bonds(rows, columns) for bond in disjoint]
    field_gate = GATES["rx"][1](-2 * field_angle)
    coupling_gate = np.diag(np.exp(1j * coupling_angle * np.array([1, -1, -1, 1])))
    cone = set(paulis)
    flipped = {site for site, name in paulis.items() if name != "z"}  # the last ZZ gates commute with a Z
    backwards: list[Gate] = []
    for _ in range(steps):
        in_cone = [bond for bond in bonds if flipped.intersection(bond)]
        flipped = cone = cone.union(*in_cone)
        backwards += [Gate(bond, coupling_gate) for bond in in_cone] + [
            Gate((site,), field_gate) for site in sorted(cone)
        ]
    middle = [Gate((site,), GATES[name][1]()) for site, name in paulis.items()]
    undone = [Gate(gate.qubits, gate.matrix.conj().T) for gate in backwards]
    return amplitude_network(Circuit(rows * columns, backwards[::-1] + middle + undone))
