"""Reading an OpenQASM file as a unitary circuit."""

from pathlib import Path

from workloads.errors import require_extra
from workloads.tensor_network.inputs.circuit import Circuit


def read_qasm(path: Path) -> Circuit:
    """Reads an OpenQASM 2 or 3 file, with Qiskit's gates and global phases.

    Args:
        path: The file. Those that it includes are looked for in its folder.

    Returns:
        The circuit, with its gate definitions expanded. Barriers, delays, resets of fresh qubits and final measurements
        are left out. Qubits are numbered through the registers in the order of their declarations.

    Raises:
        BadInput: The file is malformed, is not a unitary circuit, or passes a limit. The message gives the line.
    """
    require_extra("tensor-network", "openqasm", "qiskit")
    from workloads.tensor_network.inputs.openqasm.interpreter import interpret

    return interpret(path)
