"""Scaled noise, against circuits and models that were made at that noise."""

import pytest
import stim

from workloads.errors import BadInput
from workloads.relay.inputs.scaling import scaled
from workloads.relay.problem import ProblemTable, load_problem
from workloads.support.stim_circuits import surface_circuit


def test_ibms_circuit_at_one_noise_scales_to_its_circuit_at_another(reference_data):
    ours = load_problem(ProblemTable(circuit="gross_X_p003.stim", noise_scale=5 / 3), reference_data / "qec").source
    assert ours.approx_equals(stim.Circuit.from_file(reference_data / "qec" / "gross_X_p005.stim"), atol=1e-17)


def test_loops_coordinates_and_every_digit_are_kept():
    quiet, noisy = (surface_circuit("surface_code:rotated_memory_x", 3, 5, p) for p in (0.001234567891, 0.002469135782))
    assert scaled(quiet, 2) == noisy


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (stim.Circuit, "PAULI_CHANNEL_1({0}, 0, {0}) 0\nHERALDED_ERASE[f(1)]({0}) 1\nMPP({0}) X0*!Z1\nM[(2)] 0"),
        (stim.Circuit, "E({0}) X0\nELSE_CORRELATED_ERROR({0}) X1\nMPAD({0}) 0\nOBSERVABLE_INCLUDE(1) rec[-1]"),
        (stim.DetectorErrorModel, "error(0.5) D0\nrepeat 2 {{\nerror[(]({0}) D0 ^ L1\nshift_detectors(1) 1\n}}"),
    ],
)
def test_every_probability_is_scaled_and_nothing_else(kind, text):
    assert scaled(kind(text.format(0.1)), 4) == kind(text.format(0.4))


@pytest.mark.parametrize(
    "source",
    [
        stim.Circuit("M(0.4) 0"),
        stim.Circuit("PAULI_CHANNEL_1(0.1, 0.1, 0.2) 0"),
        stim.DetectorErrorModel("error(0.4) D0"),
    ],
)
def test_a_probability_past_1_is_refused(source):
    with pytest.raises(BadInput, match=r"in mine from a probability of 0\.4 to 1\.2, .* below 2\.5"):
        scaled(source, 3, "mine")
