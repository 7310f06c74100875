"""Circuits beyond plain Pauli noise: gauge detectors, heralds, tags, and no single memory basis."""

import re
import warnings

import numpy as np
import pytest
import stim

from autotune.relay import Decoder
from runners.rank import single_rank
from workloads.contract import Effort, Inputs
from workloads.errors import BadInput
from workloads.relay.adapter import RelayWorkload
from workloads.relay.experiment.sampling import shot_source
from workloads.relay.problem import Problem
from workloads.support.stim_circuits import surface_circuit

SURFACE = surface_circuit("surface_code:rotated_memory_z", 3, 3, 0.003)
GAUGED = "H 2\nCX 2 3\nX_ERROR(0.2) 3\nX_ERROR(0.1) 0\nM 2 3 0\nDETECTOR rec[-3]\nDETECTOR rec[-2]\nDETECTOR rec[-1]\n"
GAUGED += "OBSERVABLE_INCLUDE(0) rec[-1]"


def failures(circuit, shots=2000, **options):
    syndromes, truth = circuit.compile_detector_sampler(seed=3).sample(shots, separate_observables=True)
    result = Decoder(circuit, device="cpu", **options).decode(syndromes)
    return int(((result.observables != truth).any(axis=1) | ~result.converged).sum())


def with_first_noise(lines):
    """A surface code memory of two rounds whose only noise is `lines`, before the first round."""
    circuit = surface_circuit("surface_code:rotated_memory_z", 3, 2, 0)
    return stim.Circuit(str(circuit).replace("TICK", f"{lines}\nTICK", 1))


DATA = [1, 3, 5, 8, 10, 12, 15, 17, 19]
ON_DATA = " ".join(map(str, DATA))


def test_gauge_detectors_are_modelled_and_sampled_exactly():
    problem = Problem(stim.Circuit(GAUGED))
    assert problem.model.checks.toarray().T[problem.model.priors == 0.5].tolist() == [[1, 1, 0]] and problem.exact
    seen = np.bincount(shot_source(problem).sample(0, np.arange(8000)).syndromes[:, 0] & 3)
    assert seen / 8000 == pytest.approx([0.4, 0.1, 0.1, 0.4], abs=0.02)
    with pytest.warns(UserWarning, match="gauge detectors"):
        assert failures(problem.source) == 0


@pytest.mark.parametrize("detectors", ["all", "basis"])
def test_random_first_round_detectors_cost_a_memory_nothing(detectors):
    every_check = "\n".join(f"DETECTOR rec[-{back}]" for back in range(1, 9))
    gauged = stim.Circuit(re.sub(r"(DETECTOR.*\n)+", every_check + "\n", str(SURFACE), count=1))
    assert Problem(gauged).gauges == 4
    with pytest.warns(UserWarning, match="gauge detectors"):
        assert failures(gauged, detectors=detectors) < 1.5 * failures(SURFACE, detectors=detectors) < 100


def test_a_random_observable_is_refused():
    with pytest.raises(BadInput, match="non-deterministic observables"):
        Decoder(stim.Circuit(GAUGED + "\nOBSERVABLE_INCLUDE(1) rec[-2]"))


@pytest.mark.parametrize(
    "noise",
    [
        "\n".join(f"E(0.01) Y{qubit}" for qubit in DATA),
        "\n".join(f"E(0.01) X{qubit}\nELSE_CORRELATED_ERROR(0.01) Y{qubit}" for qubit in DATA),
        f"PAULI_CHANNEL_1[idle#(1)](0.01, 0.02, 0) {ON_DATA}",
        f"HERALDED_PAULI_CHANNEL_1(0, 0, 0.01, 0) {ON_DATA}",
    ],
    ids=["correlated", "chain", "tagged", "heralded"],
)
def test_the_basis_does_not_depend_on_how_the_noise_is_written(noise):
    problem, plain = (Problem(with_first_noise(lines), "basis") for lines in (noise, f"X_ERROR(0.01) {ON_DATA}"))
    assert problem.kept.tolist() == plain.kept.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("detectors", ["all", "basis"])
def test_heralds_are_kept_and_used(detectors):
    erasure = f"HERALDED_ERASE(0.15) {ON_DATA}\n"
    heralded = with_first_noise(erasure + "\n".join(f"DETECTOR rec[-{back}]" for back in range(1, 10)))
    assert Problem(heralded, "basis").kept.tolist() == list(range(9 + 4))
    with warnings.catch_warnings(action="ignore"):
        assert 2 * failures(heralded, detectors=detectors) < failures(with_first_noise(erasure), detectors=detectors)


def test_a_circuit_with_no_single_basis_says_so_in_the_library_and_in_a_study(tmp_path):
    color = stim.Circuit.generated("color_code:memory_xyz", distance=3, rounds=3, after_clifford_depolarization=0.01)
    with pytest.warns(UserWarning, match="no single memory basis"):
        assert Decoder(color, detectors="basis", device="cpu").checks.shape[0] == color.num_detectors
    color.to_file(tmp_path / "color.stim")
    workload, rank = RelayWorkload({"circuit": "color.stim", "detectors": "basis"}, tmp_path), single_rank("cpu")
    workload.load(rank, b"")
    assert "no single memory basis" in workload.measure(rank, {}, Inputs(0, "test"), Effort(units=8)).warnings[0]


@pytest.mark.parametrize("detectors", ["all", "basis"])
def test_an_ordinary_memory_has_no_warning(detectors):
    assert Problem(SURFACE, detectors).warnings == []
