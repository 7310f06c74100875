"""What a Stim circuit means to the decoder: its error model, and the detectors of its memory basis."""

import re

import numpy as np
import stim
from numpy.typing import NDArray
from scipy.sparse import block_array, vstack
from scipy.sparse.csgraph import connected_components

from workloads.errors import BadInput
from workloads.relay.inputs.dem import model_from_dem
from workloads.relay.inputs.model import Model

# The channels that can put a Y, or an X beside a Z, into one mechanism.
_MIXED_NOISE = re.compile(
    r"^ *(?:DEPOLARIZE[12]|PAULI_CHANNEL_[12]|Y_ERROR)(?:\[[^\]\n]*\])?\([^)]*\)(.*)", re.MULTILINE
)


def check_deterministic(circuit: stim.Circuit, name: str) -> None:
    """Refuses a circuit that has no error model, at a small part of the cost of working one out."""
    _analyse(circuit.without_noise(), name)


def model_from_circuit(circuit: stim.Circuit, name: str = "the circuit") -> tuple[Model, bool]:
    """The model, and whether it is exact. It is not where disjoint errors had to be taken as independent."""
    try:
        dem, exact = circuit.detector_error_model(), True
    except (ValueError, IndexError):
        dem, exact = _analyse(circuit, name), False
    return model_from_dem(dem, f"the error model of {name}"), exact


def basis_detectors(circuit: stim.Circuit, name: str = "the circuit") -> NDArray[np.intp]:
    """The detectors that X errors or Z errors on single qubits link to an observable.

    In a CSS circuit each such error flips detectors of one basis only, whichever gates measure the checks, so the
    two bases fall apart. A circuit with observables in both bases keeps both.
    """
    probe = stim.Circuit(_MIXED_NOISE.sub(r"X_ERROR(0.001)\1\nZ_ERROR(0.001)\1", str(circuit)))
    model = model_from_dem(_analyse(probe, name), name)
    flips = vstack([model.checks, model.observables])
    _, part = connected_components(block_array([[None, flips], [flips.T, None]]), directed=False)
    return np.flatnonzero(np.isin(part[: model.num_detectors], part[model.num_detectors : flips.shape[0]]))


def _analyse(circuit: stim.Circuit, name: str) -> stim.DetectorErrorModel:
    try:
        try:
            return circuit.detector_error_model(approximate_disjoint_errors=True)
        except ValueError:  # Stim cannot fold every loop
            return circuit.detector_error_model(approximate_disjoint_errors=True, flatten_loops=True)
    except (ValueError, IndexError) as error:
        reason = str(error).strip().splitlines()[0]
        raise BadInput(f"{name} has no detector error model: {reason} `stim analyze_errors` shows where.") from None
