"""Stim circuits as the decoder and the contractor both see them: their error models, and generated surface codes."""

import stim

from workloads.errors import BadInput


def detector_error_model(
    circuit: stim.Circuit, name: str, *, approximate_disjoint_errors: bool = False
) -> stim.DetectorErrorModel:
    """Runs Stim's error analysis. Each gauge becomes a mechanism of probability 1/2, which is exact.

    Args:
        circuit: The noisy circuit.
        name: What messages call it.
        approximate_disjoint_errors: Whether the outcomes of one channel, which exclude each other, may be taken as
            independent mechanisms.

    Raises:
        BadInput: Stim finds no model, as when an observable is not deterministic.
    """
    options = {"allow_gauge_detectors": True, "approximate_disjoint_errors": approximate_disjoint_errors}
    try:
        try:
            return circuit.detector_error_model(**options)
        except ValueError:  # Stim cannot fold every loop
            return circuit.detector_error_model(**options, flatten_loops=True)
    except (ValueError, IndexError) as error:
        reason = str(error).strip().splitlines()[0]
        raise BadInput(f"{name} has no detector error model: {reason} `stim analyze_errors` shows where.") from None


def count_gauges(circuit: stim.Circuit, name: str) -> int:
    """Counts the independent random bits in the noiseless circuit's detectors. Deterministic ones have none.

    It costs a small part of a full error analysis, so it also serves to refuse a faulty circuit early.

    Raises:
        BadInput: The circuit has no error model, or neither a detector nor any product of detectors is deterministic.
    """
    gauges: int = detector_error_model(circuit.without_noise(), name).num_errors
    if gauges == circuit.num_detectors > 0:
        raise BadInput(
            f"{name} has only non-deterministic detectors, which say nothing about its errors; "
            "check the measurements that each DETECTOR names"
        )
    return gauges


def surface_circuit(task: str, distance: int, rounds: int, noise: float) -> stim.Circuit:
    """Returns Stim's generated circuit for `task`, with all four of its noise parameters at `noise`."""
    return stim.Circuit.generated(
        task,
        distance=distance,
        rounds=rounds,
        after_clifford_depolarization=noise,
        before_round_data_depolarization=noise,
        before_measure_flip_probability=noise,
        after_reset_flip_probability=noise,
    )
