"""The exact error model of a Stim circuit or detector error model, with its disjoint errors as channels."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import stim

from workloads.errors import BadInput
from workloads.support.stim_circuits import count_gauges, detector_error_model, surface_circuit
from workloads.support.stim_formats import read_stim
from workloads.tensor_network.inputs.disjoint_errors import Outcome, split_disjoint_errors
from workloads.tensor_network.network import MAX_TENSORS

_MAX_CHECKS = 100_000
_ROUNDING = 1e-15  # what is left over of probabilities that were written to add up to 1

Symptom = tuple[int, ...]  # the checks that an error flips, ascending
Channel = dict[Symptom, float]  # outcomes of which exactly one happens, and the probability of each


@dataclass(frozen=True)
class ErrorModel:
    """Mechanisms and channels, all independent of each other. Checks are the detectors, then the observables."""

    detectors: int
    observables: int
    mechanisms: dict[Symptom, float]  # each happens with its probability, or does not
    channels: Sequence[Channel] = ()

    @property
    def checks(self) -> int:
        return self.detectors + self.observables

    @property
    def bits_meaning(self) -> str:
        """What the bits of a bitstring stand for."""
        return f"{self.detectors} for the detectors, then {self.observables} for the observables"


def read_error_model(path: Path) -> ErrorModel:
    """Returns the exact model of a .stim or .dem file. Raises BadInput if it cannot be read, or has no model."""
    return from_stim(read_stim(path), str(path))


def surface_code(distance: int, rounds: int, noise: float) -> ErrorModel:
    """Returns the model of Stim's rotated Z memory, with all four noise parameters at `noise`."""
    return from_stim(surface_circuit("surface_code:rotated_memory_z", distance, rounds, noise), "the surface code")


def from_stim(source: stim.Circuit | stim.DetectorErrorModel, name: str = "the source") -> ErrorModel:
    """Returns the exact model of `source`, which messages call `name`.

    Raises BadInput if it has none, or is too large.
    """
    detectors, observables = source.num_detectors, source.num_observables
    if not 0 < detectors + observables <= _MAX_CHECKS:
        raise BadInput(f"{name} has {detectors + observables:,} detectors and observables; give 1 to {_MAX_CHECKS:,}")
    disjoint: list[list[Outcome]] = []
    if isinstance(source, stim.Circuit):
        count_gauges(source, name)
        circuit, disjoint = split_disjoint_errors(source, name)
        source = detector_error_model(circuit, name)
    if source.num_errors > MAX_TENSORS:
        raise BadInput(f"{name} has {source.num_errors:,} error mechanisms, and the limit is {MAX_TENSORS:,}")

    errors: list[tuple[Symptom, float]] = []
    probes: dict[str, Symptom] = {}
    for instruction in source.flattened():
        if instruction.type == "error":
            targets = (target for target in instruction.targets_copy() if not target.is_separator())
            symptom = _odd(t.val + detectors if t.is_logical_observable_id() else t.val for t in targets)
            if disjoint and instruction.tag:
                probes[instruction.tag] = symptom
            else:
                errors.append((symptom, instruction.args_copy()[0]))

    channels = []
    for outcomes in disjoint:
        channel: Channel = defaultdict(float)
        for outcome in outcomes:
            symptom = _odd(check for tag in outcome.probes for check in probes.get(tag, ()))
            if symptom and outcome.probability:
                channel[symptom] += outcome.probability
        if len(channel) < 2:  # a lone outcome excludes nothing, so it is an ordinary mechanism
            errors += [(symptom, min(probability, 1.0)) for symptom, probability in channel.items()]
            continue
        if (nothing := 1 - math.fsum(channel.values())) > _ROUNDING:
            channel[()] = nothing
        channels.append(dict(channel))

    mechanisms: dict[Symptom, float] = {}
    for symptom, new in errors:
        old = mechanisms.get(symptom, 0.0)
        mechanisms[symptom] = old * (1 - new) + new * (1 - old)
    mechanisms = {symptom: p for symptom, p in sorted(mechanisms.items()) if symptom and p}
    return ErrorModel(detectors, observables, mechanisms, channels)


def _odd(checks: Iterable[int]) -> Symptom:
    """Returns the checks that occur an odd number of times."""
    flipped: set[int] = set()
    for check in checks:
        flipped ^= {check}
    return tuple(sorted(flipped))
