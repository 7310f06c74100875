"""An observable after Trotter steps of the transverse-field Ising model on a square lattice."""

import re

import numpy as np

from workloads.errors import BadInput
from workloads.tensor_network.inputs.circuit import Circuit, Gate, amplitude_network, lattice_bonds
from workloads.tensor_network.inputs.qsim import GATES
from workloads.tensor_network.network import Network


def ising_network(
    rows: int, columns: int, steps: int, coupling_angle: float, field_angle: float, observable: str | None
) -> Network:
    """Returns the network of ⟨0|U† O U|0⟩ for a Pauli `observable` O. Raises BadInput if that is malformed.

    A step of U is exp(i field_angle X) on each site, then exp(i coupling_angle ZZ) on each bond. Gates outside the
    observable's light cone cancel, and are left out.
    """
    paulis = _paulis(observable or f"Z{rows // 2 * columns + columns // 2}", rows * columns)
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


def _paulis(observable: str, sites: int) -> dict[int, str]:
    factor = r"([xyz])(\d{1,9})"
    factors = re.findall(factor, observable.lower())
    paulis = {int(site): name for name, site in factors}
    if re.sub(rf"{factor}|[\s*,]", "", observable.lower()) or not factors or len(paulis) < len(factors):
        raise BadInput(f'observable = {observable!r} should be Paulis on distinct sites, such as "Z4" or "X0 Z1"')
    if max(paulis) >= sites:
        raise BadInput(f"observable = {observable!r} is off the lattice, whose sites are 0 to {sites - 1}")
    return paulis
