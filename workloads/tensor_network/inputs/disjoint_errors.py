"""Noise channels whose outcomes exclude each other, which a detector error model cannot express.

Stim's error analysis is still used to find what each outcome flips. Every such channel is replaced by probes: one
tagged, independent error for each Pauli or herald that its outcomes are products of. Propagation through a Clifford
circuit is linear, so an outcome flips the sum modulo 2 of what its probes flip.
"""

import itertools
import re
from dataclasses import dataclass

import stim

from workloads.errors import BadInput
from workloads.tensor_network.network import MAX_TENSORS

# The outcomes of each channel, in the order of its arguments. A heralded channel also sets its herald in each.
_PAULIS: dict[str, list[str]] = {
    "PAULI_CHANNEL_1": list("XYZ"),
    "PAULI_CHANNEL_2": [first + second for first in "IXYZ" for second in "IXYZ"][1:],
    "HERALDED_ERASE": list("IXYZ"),
    "HERALDED_PAULI_CHANNEL_1": list("IXYZ"),
}
_FACTORS = {"I": "", "X": "X", "Y": "XZ", "Z": "Z"}
_DISJOINT = re.compile("|".join([*_PAULIS, "ELSE_CORRELATED_ERROR"]))
_PROBE_PROBABILITY = 0.25  # any value above zero would do


@dataclass(frozen=True)
class Outcome:
    """One thing that a channel can do."""

    probability: float
    probes: tuple[str, ...]  # the tags of the probes whose product it is


def split_disjoint_errors(circuit: stim.Circuit, name: str) -> tuple[stim.Circuit, list[list[Outcome]]]:
    """Returns a circuit of independent errors, in which only the probes have tags, and each channel's outcomes.

    With the probability that its outcomes leave over, a channel does nothing.

    Raises:
        BadInput: There are more channels than a network can hold.
    """
    circuit = circuit.without_tags()
    if not _DISJOINT.search(str(circuit)):
        return circuit, []
    probed, tags = stim.Circuit(), map(str, itertools.count())

    def probe(gate: str, targets: str) -> str:
        tag = next(tags)
        probed.append_from_stim_program_text(f"{gate}[{tag}]({_PROBE_PROBABILITY}) {targets}")
        return tag

    chain: list[Outcome] = []  # an E and the ELSE_CORRELATED_ERRORs that follow it
    chain_is_quiet = 1.0  # the probability that none of them has happened
    channels = [chain]
    for instruction in circuit.flattened():
        gate, probabilities = instruction.name, instruction.gate_args_copy()
        if gate == "E":
            chain, chain_is_quiet = [], 1.0
            channels.append(chain)
        if gate in ("E", "ELSE_CORRELATED_ERROR"):
            paulis = str(instruction).partition(")")[2]
            chain.append(Outcome(chain_is_quiet * probabilities[0], (probe("E", paulis),)))
            chain_is_quiet *= 1 - probabilities[0]
        elif gate in _PAULIS:
            if gate == "HERALDED_ERASE":
                probabilities = [probabilities[0] / 4] * 4
            for group in instruction.target_groups():
                herald = (probe("MPAD", "0"),) if gate.startswith("HERALDED") else ()
                qubits = [{factor: probe("E", f"{factor}{target.value}") for factor in "XZ"} for target in group]
                outcomes = []
                for probability, letters in zip(probabilities, _PAULIS[gate], strict=True):
                    factors = [q[factor] for q, p in zip(qubits, letters, strict=True) for factor in _FACTORS[p]]
                    outcomes.append(Outcome(probability, (*herald, *factors)))
                channels.append(outcomes)
        else:
            probed.append(instruction)
        if len(channels) > MAX_TENSORS:
            raise BadInput(f"{name} has more than the limit of {MAX_TENSORS:,} noise channels; use fewer rounds")
    return probed, channels
