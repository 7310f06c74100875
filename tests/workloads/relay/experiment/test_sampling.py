import numpy as np
import pytest
import stim

from workloads.relay.bits import unpack
from workloads.relay.experiment.sampling import CircuitShots, ModelShots, exponential, shot_source
from workloads.relay.inputs.scaling import amplified
from workloads.relay.problem import Problem

CIRCUIT = stim.Circuit.generated(
    "surface_code:rotated_memory_x",
    distance=3,
    rounds=3,
    after_clifford_depolarization=0.02,
    after_reset_flip_probability=0.01,
)


@pytest.fixture(scope="module")
def problem():
    return Problem(CIRCUIT, "basis")


@pytest.fixture(scope="module", params=["model", "circuit"])
def source(request, problem):
    return ModelShots(problem.model) if request.param == "model" else CircuitShots(CIRCUIT, problem.kept)


def test_a_shot_depends_on_its_seed_and_number_alone(source):
    whole = source.sample(7, np.arange(1000))
    for numbers in (np.arange(250, 260), np.array([3, 600, 999]), np.arange(0), np.arange(1)):
        part = source.sample(7, numbers)
        assert np.array_equal(part.syndromes, whole.syndromes[numbers])
        assert np.array_equal(part.observables, whole.observables[numbers])


def test_neighbouring_seeds_and_shots_are_independent(source):
    first, second = (unpack(source.sample(seed, np.arange(20_000)).syndromes, 16).sum(axis=1) for seed in (7, 8))
    for other in (second, np.roll(second, 1), np.roll(second, -1), np.roll(first, 1), np.roll(first, 256)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 5 / np.sqrt(20_000)


def test_detectors_and_their_pairs_fire_as_in_stim(source, problem):
    count = 100_000
    shots = source.sample(0, np.arange(count))
    ours = np.hstack([unpack(shots.syndromes, len(problem.kept)), unpack(shots.observables, 1)]).astype(float)
    theirs = CIRCUIT.compile_detector_sampler(seed=0).sample(count, append_observables=True)[:, [*problem.kept, -1]]
    a, b = ours.T @ ours, theirs.T @ theirs.astype(float)
    assert (abs(a - b) < 5 * np.sqrt(a + b)).all()


def test_exponential_steps_are_the_logarithm_to_rounding():
    random = np.random.default_rng(0)
    bits = random.integers(2**64, size=3000, dtype=np.uint64) >> random.integers(64, size=3000, dtype=np.uint64)
    bits = np.concatenate([bits, ~bits])
    expected = -np.log(((bits >> np.uint64(12)) + 0.5) * 2.0**-52)
    np.testing.assert_array_max_ulp(np.array([exponential(each) for each in bits]), expected, 3)


def test_amplified_probabilities_are_those_of_repeated_flips():
    p = np.array([0, 1e-18, 0.01, 0.3, 0.5])
    np.testing.assert_allclose(amplified(p, 3), 3 * p * (1 - p) ** 2 + p**3)
    np.testing.assert_allclose(amplified([0.99, 1], 2), [1 - 2 * 0.99 * 0.01, 1])


@pytest.mark.parametrize("herald", ["", "HERALDED_ERASE(0.01) 3\nDETECTOR rec[-1]"], ids=["model", "circuit"])
def test_amplified_shots_have_a_multiple_of_every_kind_of_noise(herald):
    """The coordinates and the observable's index are no probabilities, and the gauge stays a fair coin."""
    circuit = stim.Circuit(f"""
        REPEAT 2 {{
            X_ERROR(0.005) 0
        }}
        H 2
        M 0
        M(0.01) 1
        MPAD(0.01) 0
        M 2
        DETECTOR(0.25) rec[-4]
        DETECTOR rec[-3]
        DETECTOR rec[-2]
        DETECTOR rec[-1]
        OBSERVABLE_INCLUDE(1) rec[-4]
        {herald}
    """)
    problem, count = Problem(circuit), 40_000
    assert problem.exact == (not herald)
    shots = shot_source(problem, 4).sample(0, np.arange(count))
    expected = np.array([0.0388, 0.0388, 0.0388, 0.5, 0.0388])[: circuit.num_detectors]
    fired = unpack(shots.syndromes, circuit.num_detectors)
    assert (abs(fired.mean(axis=0) - expected) < 5 * np.sqrt(expected / count)).all()
    assert np.array_equal(unpack(shots.observables, 2)[:, 1], fired[:, 0])
