"""What a Stim circuit means to the decoder: its error model, and the detectors of its memory basis."""

import re

import numpy as np
import stim
from numpy.typing import NDArray
from scipy.sparse import block_array, vstack
from scipy.sparse.csgraph import connected_components

from workloads.relay.inputs.dem import model_from_dem
from workloads.relay.inputs.model import Model
from workloads.support.stim_circuits import detector_error_model

# The channels that can put a Y, or an X beside a Z, into one mechanism: the gate and its targets, as Stim prints them.
_MIXED_NOISE = re.compile(
    r"^ *(DEPOLARIZE[12]|PAULI_CHANNEL_[12]|Y_ERROR|E|ELSE_CORRELATED_ERROR|HERALDED_\w+)\([^)]*\)(.*)", re.MULTILINE
)
_HERALD = re.compile(r"^error\[herald\].*", re.MULTILINE)


def model_from_circuit(circuit: stim.Circuit, name: str = "the circuit") -> tuple[Model, bool]:
    """Returns the circuit's model, and whether it is exact.

    Belief propagation takes every mechanism as independent. So each outcome of a channel with disjoint errors, such
    as heralded erasure, becomes a mechanism with the outcome's probability. Such a model is good for decoding, where
    priors only steer the search, but shots must not be sampled from it.

    Raises:
        BadInput: The circuit, which messages call `name`, has no error model.
    """
    try:
        dem, exact = circuit.detector_error_model(allow_gauge_detectors=True), True
    except (ValueError, IndexError):
        dem, exact = detector_error_model(circuit, name, approximate_disjoint_errors=True), False
    return model_from_dem(dem, f"the error model of {name}"), exact


def basis_detectors(circuit: stim.Circuit, name: str = "the circuit") -> tuple[NDArray[np.intp], bool]:
    """Returns the detectors of the memory basis, heralds included, and whether errors flip any other detector.

    They are those that X errors or Z errors on single qubits link to an observable. In a CSS circuit each such error
    flips detectors of one basis only, whichever gates measure the checks, so the two bases fall apart. They do not
    in any other circuit, and a circuit with observables in both bases keeps both.

    Raises:
        BadInput: The circuit, which messages call `name`, has no error model.
    """
    dem = detector_error_model(stim.Circuit(_MIXED_NOISE.sub(_separate_x_and_z, str(circuit.without_tags()))), name)
    model = model_from_dem(dem, name)
    flips = vstack([model.checks, model.observables])
    _, component = connected_components(block_array([[None, flips], [flips.T, None]]), directed=False)
    kept = np.isin(component[: model.num_detectors], component[model.num_detectors : flips.shape[0]])
    if "[herald]" in str(dem):
        heralds = stim.DetectorErrorModel("\n".join(_HERALD.findall(str(dem.flattened()))))
        kept[model_from_dem(heralds, name).checks.indices] = True
    noisy = model.checks[:, model.priors != 0.5].indices  # a gauge is no error
    return np.flatnonzero(kept), not kept[noisy].all()


def _separate_x_and_z(channel: re.Match[str]) -> str:
    """Returns independent X and Z errors on the channel's qubits.

    Its heralds keep their places in the measurement record.
    """
    qubits = re.findall(r"\d+", channel[2])
    lines = [f"{gate}(0.001) {' '.join(qubits)}" for gate in ("X_ERROR", "Z_ERROR")]
    if channel[1].startswith("HERALDED"):
        lines.append("MPAD[herald](0.001)" + " 0" * len(qubits))
    return "\n".join(lines)
