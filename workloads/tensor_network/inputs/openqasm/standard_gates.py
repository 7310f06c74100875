"""The gates that a file may use without defining them. Their matrices and global phases are Qiskit's."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class StandardGate:
    """A gate whose matrix is known.

    Attributes:
        angles: The number of its parameters.
        qubits: The number of its operands.
        matrix: Takes the angles. As in Qiskit, the first operand is the least significant bit of a row or column.
            It is None for a delay or a barrier, which leaves no gate in the circuit.
        is_idle: Whether it only waits, so that it may precede a reset or follow a measurement.
        resets: The positions of the operands that it resets first, which no gate may have acted on.
    """

    angles: int
    qubits: int
    matrix: Callable[..., np.ndarray] | None
    is_idle: bool = False
    resets: frozenset[int] = frozenset()


@functools.lru_cache(maxsize=4096)
def _qiskit_matrix(class_name: str, *angles: float) -> np.ndarray:
    from qiskit.circuit import library

    return getattr(library, class_name)(*angles).to_matrix()


def _qiskit(class_name: str, angles: int, qubits: int) -> StandardGate:
    return StandardGate(angles, qubits, functools.partial(_qiskit_matrix, class_name))


def _xx_yy_zz(alpha: float, beta: float, gamma: float) -> np.ndarray:
    """Returns exp(−i(αXX + βYY + γZZ)/2), which pytket calls TK2."""
    return _qiskit_matrix("RXXGate", alpha) @ _qiskit_matrix("RYYGate", beta) @ _qiskit_matrix("RZZGate", gamma)


# Both versions' built-in gates, qelib1.inc with Qiskit's additions, and stdgates.inc. They need no include, because
# exporters use the gates of one library under the include of another.
STANDARD_GATES: Mapping[str, StandardGate] = {
    "id": StandardGate(0, 1, lambda: np.eye(2), is_idle=True),
    "u0": StandardGate(1, 1, lambda duration: np.eye(2), is_idle=True),
    "delay": StandardGate(1, 1, None, is_idle=True),
    "reset": StandardGate(0, 1, None, is_idle=True, resets=frozenset({0})),  # as it is called inside a definition
    "x": _qiskit("XGate", 0, 1),
    "y": _qiskit("YGate", 0, 1),
    "z": _qiskit("ZGate", 0, 1),
    "h": _qiskit("HGate", 0, 1),
    "s": _qiskit("SGate", 0, 1),
    "sdg": _qiskit("SdgGate", 0, 1),
    "t": _qiskit("TGate", 0, 1),
    "tdg": _qiskit("TdgGate", 0, 1),
    "sx": _qiskit("SXGate", 0, 1),
    "sxdg": _qiskit("SXdgGate", 0, 1),
    "rx": _qiskit("RXGate", 1, 1),
    "ry": _qiskit("RYGate", 1, 1),
    "rz": _qiskit("RZGate", 1, 1),
    "p": _qiskit("PhaseGate", 1, 1),
    "phase": _qiskit("PhaseGate", 1, 1),
    "u1": _qiskit("U1Gate", 1, 1),
    "u2": _qiskit("U2Gate", 2, 1),
    "u3": _qiskit("U3Gate", 3, 1),
    "u": _qiskit("UGate", 3, 1),
    "U": _qiskit("UGate", 3, 1),
    "cx": _qiskit("CXGate", 0, 2),
    "CX": _qiskit("CXGate", 0, 2),
    "cy": _qiskit("CYGate", 0, 2),
    "cz": _qiskit("CZGate", 0, 2),
    "ch": _qiskit("CHGate", 0, 2),
    "csx": _qiskit("CSXGate", 0, 2),
    "swap": _qiskit("SwapGate", 0, 2),
    "crx": _qiskit("CRXGate", 1, 2),
    "cry": _qiskit("CRYGate", 1, 2),
    "crz": _qiskit("CRZGate", 1, 2),
    "cp": _qiskit("CPhaseGate", 1, 2),
    "cphase": _qiskit("CPhaseGate", 1, 2),
    "cu1": _qiskit("CU1Gate", 1, 2),
    "cu3": _qiskit("CU3Gate", 3, 2),
    "cu": _qiskit("CUGate", 4, 2),
    "rxx": _qiskit("RXXGate", 1, 2),
    "rzz": _qiskit("RZZGate", 1, 2),
    "ccx": _qiskit("CCXGate", 0, 3),
    "cswap": _qiskit("CSwapGate", 0, 3),
    "rccx": _qiskit("RCCXGate", 0, 3),
    "rc3x": _qiskit("RC3XGate", 0, 4),
    "c3x": _qiskit("C3XGate", 0, 4),
    "c3sqrtx": _qiskit("C3SXGate", 0, 4),
    "c4x": _qiskit("C4XGate", 0, 5),
}

GLOBAL_PHASE = StandardGate(1, 0, lambda angle: np.array([[np.exp(1j * angle)]]))

# Quantinuum's native gates, as pytket reads them, and its directives for scheduling.
_QUANTINUUM_GATES: Mapping[str, StandardGate] = {
    "Rz": _qiskit("RZGate", 1, 1),
    "U1q": _qiskit("RGate", 2, 1),
    "ZZ": StandardGate(0, 2, lambda: _qiskit_matrix("RZZGate", np.pi / 2)),
    "RZZ": _qiskit("RZZGate", 1, 2),
    "Rxxyyzz": StandardGate(3, 2, _xx_yy_zz),
    "cs": _qiskit("CSGate", 0, 2),
    "csdg": _qiskit("CSdgGate", 0, 2),
    "sleep": StandardGate(1, 1, None, is_idle=True),
    **{f"order{qubits}": StandardGate(0, qubits, None, is_idle=True) for qubits in range(2, 21)},
    **{f"group{qubits}": StandardGate(0, qubits, None, is_idle=True) for qubits in range(2, 21)},
}

# The includes that need no file, and the gates that each adds to the standard ones.
LIBRARIES: Mapping[str, Mapping[str, StandardGate]] = {
    "qelib1.inc": {},
    "stdgates.inc": {},
    "hqslib1.inc": _QUANTINUUM_GATES,
    "hqslib1_dev.inc": _QUANTINUUM_GATES,
}
