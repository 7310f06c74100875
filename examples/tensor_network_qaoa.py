"""Finds QAOA angles for MaxCut on 40 qubits, and the probabilities of some cuts in the state that they give."""

import numpy as np
from qiskit import QuantumCircuit
from scipy.optimize import minimize

from autotune import tensor_network as tn

QUBITS = 40
# A ring with chords between opposite vertices. Every vertex has three edges, and there are no triangles.
EDGES = [(a, (a + 1) % QUBITS) for a in range(QUBITS)] + [(a, a + QUBITS // 2) for a in range(QUBITS // 2)]
CUT = {"I": len(EDGES) / 2} | {f"Z{a} Z{b}": -0.5 for a, b in EDGES}


def qaoa(angles):
    circuit = QuantumCircuit(QUBITS)
    circuit.h(range(QUBITS))
    for edge in EDGES:
        circuit.rzz(angles[0], *edge)
    circuit.rx(2 * angles[1], range(QUBITS))
    return circuit


if __name__ == "__main__":
    # Each term's light cone has the same structure for all angles, so later evaluations reuse the first one's plans.
    found = minimize(lambda angles: -tn.expectation(qaoa(angles), CUT), [-0.5, 0.3], method="COBYLA", tol=0.02)
    print(f"mean share of edges cut: {-found.fun / len(EDGES):.3f}; one layer's best is {0.5 + 1 / 27**0.5:.3f}")

    cuts = ["01" * 20, "01" * 10 + "10" * 10, "0011" * 10]
    for cut, probability in zip(cuts, tn.probabilities(qaoa(found.x), cuts), strict=True):
        print(cut, f"is 10^{np.log10(probability * 2**QUBITS):.1f} times as likely as by chance")
