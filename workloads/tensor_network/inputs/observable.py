"""Observables as weighted sums of Pauli products: from a text, a mapping, or Qiskit's operators."""

import cmath
import numbers
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from workloads.errors import BadInput

Paulis = tuple[tuple[int, str], ...]  # qubits, each with "x", "y" or "z"; none for the identity
Observable = dict[Paulis, complex]  # the weight of each product

_FACTOR = re.compile(r"([a-z])(\d{1,9})")
_EXAMPLE = 'such as "Z4" or "X0 Z1"'


def read_paulis(text: str, qubits: int, whole: str = "the circuit") -> Paulis:
    """Reads a product such as "X0 Z1", in the order in which it is written. "I" and "" are the identity.

    Raises BadInput for any other form, an unknown Pauli, or a qubit that is repeated or not among `qubits`.
    """
    lowered = text.lower()
    # An I with no number must stand alone, since Qiskit writes the imaginary unit so.
    if lowered.strip() != "i" and re.sub(r"[\s*,]", "", _FACTOR.sub(" ", lowered)):
        raise BadInput(f"observable = {text!r} should be Paulis on distinct sites, each with its number, {_EXAMPLE}")
    factors = [(int(qubit), name) for name, qubit in _FACTOR.findall(lowered)]
    if unknown := [name for _, name in factors if name not in "ixyz"]:
        raise BadInput(f"observable = {text!r} has the unknown Pauli {unknown[0].upper()!r}; use X, Y, Z or I")
    if len(dict(factors)) < len(factors):
        raise BadInput(f"observable = {text!r} should be Paulis on distinct sites, {_EXAMPLE}")
    if any(qubit >= qubits for qubit, _ in factors):
        raise BadInput(f"observable = {text!r} is off {whole}, whose qubits are 0 to {qubits - 1}")
    return tuple((qubit, name) for qubit, name in factors if name != "i")


def read_observable(observable: Any, qubits: int) -> Observable:
    """Reads a product of Paulis, a mapping of those to weights, or a `SparsePauliOp` or `Pauli` of Qiskit's.

    Equal products are added up. Raises BadInput for anything else, and for an observable on other qubits.
    """
    qiskit = sys.modules.get("qiskit.quantum_info")
    if qiskit and isinstance(observable, qiskit.SparsePauliOp | qiskit.Pauli):
        terms = _qiskit_terms(qiskit.SparsePauliOp(observable), qubits)
    elif isinstance(observable, str):
        terms = [(read_paulis(observable, qubits), 1.0)]
    elif isinstance(observable, Mapping) and all(isinstance(text, str) for text in observable):
        terms = [(read_paulis(text, qubits), weight) for text, weight in observable.items()]
    else:
        raise BadInput(
            f"an observable is a text {_EXAMPLE}, a mapping of such texts to weights, or a SparsePauliOp; "
            f"not {repr(observable)[:60]}"
        )
    weights: Observable = defaultdict(complex)
    for paulis, weight in terms:
        if not isinstance(weight, numbers.Complex) or not cmath.isfinite(weight):
            raise BadInput(f"the observable has the weight {weight!r}; give each term a finite number")
        weights[tuple(sorted(paulis))] += complex(weight)
    return {paulis: weight for paulis, weight in weights.items() if weight}


def _qiskit_terms(operator: Any, qubits: int) -> list[tuple[Paulis, Any]]:
    """Reads the bit arrays, whose column k is qubit k, and not the labels, which have qubit 0 rightmost."""
    if operator.num_qubits != qubits:
        raise BadInput(
            f"the observable is on {operator.num_qubits} qubits and the circuit on {qubits}; after transpiling, "
            "use observable.apply_layout(circuit.layout)"
        )
    try:
        weights = operator.coeffs.astype(complex) * (-1j) ** operator.paulis.phase
    except (TypeError, RuntimeError):
        raise BadInput("the observable has unbound parameters; bind them with assign_parameters") from None
    kinds = operator.paulis.x + 2 * operator.paulis.z
    return [
        (tuple((qubit, " xzy"[row[qubit]]) for qubit in np.flatnonzero(row).tolist()), weight)
        for row, weight in zip(kinds, weights.tolist(), strict=True)
    ]
