"""Awkward models, and the comparison of an engine with the specification on them."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csc_array

from workloads.relay.engines.choice import make_engine
from workloads.relay.engines.interface import Shard
from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings

PRECISIONS = ("int16", "int8", "float32")
FIELDS = ("observables", "corrections", "converged", "iterations", "legs")
SHORT = Settings(pre_iterations=5, leg_iterations=4, legs=3, solutions=2)


def model_of(checks, observables, priors):
    matrices = (csc_array(np.asarray(matrix, np.uint8)) for matrix in (checks, observables))
    return Model(*matrices, np.asarray(priors, float))


def random_model(seed, detectors, mechanisms, observables=3, degrees=(2, 3, 4), noise=(0.005, 0.08)):
    random = np.random.default_rng(seed)
    checks = np.zeros((detectors, mechanisms))
    for column, degree in enumerate(np.resize(degrees, mechanisms)):
        checks[random.permutation(detectors)[:degree], column] = 1
    return model_of(checks, random.random((observables, mechanisms)) < 0.3, random.uniform(*noise, mechanisms))


def awkward_model(detectors=21, mechanisms=70, observables=65, degrees=(*range(11), 2, 3, 2, 3, 18)):
    """Every kind of prior, mechanisms of each degree, and checks of degree 0, 1 and all."""
    model = random_model(1, detectors - 3, mechanisms, observables, degrees)
    extra = np.zeros((3, mechanisms))
    extra[1, 2] = extra[2, 1:] = 1
    priors = model.priors.copy()
    priors[:8] = 0.7, 0, 0.5, 1, 0.9, 1e-300, 0.5, 0
    return model_of(np.vstack([extra, model.checks.toarray()]), model.observables.toarray(), priors)


def empty_model(detectors, mechanisms, observables):
    return model_of(np.zeros((detectors, mechanisms)), np.ones((observables, mechanisms)), [0.8] * mechanisms)


def syndromes_of(model, shots, seed=0):
    """Sampled, but every fifth row is random bytes, padding included: most of those have no correction."""
    random = np.random.default_rng(seed)
    errors = (random.random((model.num_mechanisms, shots)) < model.priors[:, None]).astype(int)
    rows = np.packbits((model.checks @ errors).T % 2, axis=1, bitorder="little")
    rows[4::5] = random.integers(256, size=rows[4::5].shape)
    return rows


def answers(engine, syndromes, cuts=(), corrections=True):
    shards = [Shard(index, rows) for index, rows in enumerate(np.split(syndromes, list(cuts)))]
    decoded = sorted(engine.decode(shards, corrections=corrections), key=lambda shard: shard.tag)
    assert [shard.tag for shard in decoded] == list(range(len(shards)))
    assert all((shard.corrections is not None) == corrections for shard in decoded)
    fields = [field for field in FIELDS if corrections or field != "corrections"]
    return {field: np.concatenate([getattr(shard, field) for shard in decoded]) for field in fields}


def assert_same(found, expected):
    for field, values in found.items():
        np.testing.assert_array_equal(values, expected[field], err_msg=field, strict=True)


def assert_as_specified(name, model, settings, shots, device="cpu", corrections=True):
    syndromes = syndromes_of(model, shots)
    engine = make_engine(name, model, settings, device)
    expected = answers(make_engine("numpy", model, settings), syndromes)
    assert_same(answers(engine, syndromes, (0, 1, shots // 2, shots // 2), corrections), expected)
    assert engine.iterations == expected["iterations"].sum()
    assert engine.seconds > 0
    return expected


CASES = {
    "awkward": (awkward_model(), SHORT),
    "one solution": (random_model(2, 30, 90, 64), replace(SHORT, solutions=1, gamma_seed=2**32 - 1)),
    "trusted solutions": (random_model(2, 30, 90, 64), replace(SHORT, solutions=3, trusted_iterations=7)),
    "no legs": (random_model(3, 16, 33, 0), replace(SHORT, legs=0, gamma0=0)),
    "wide checks": (random_model(4, 9, 1000, 33, noise=(1e-4, 3e-3)), SHORT),
    "wide mechanisms": (random_model(5, 80, 24, 1, degrees=(9, 16, 17, 40)), replace(SHORT, pre_iterations=12)),
    "saturated": (
        random_model(6, 24, 30, 32, degrees=(3, 8, 9)),
        Settings(
            gamma0=1.99, gamma_low=-1.99, gamma_high=1.99, legs=2, solutions=3, pre_iterations=25, leg_iterations=9
        ),
    ),
    "widest packed mechanisms": (
        random_model(8, 20, 24, 1, degrees=(15, 16, 2)),
        replace(SHORT, gamma0=1.5, pre_iterations=14),
    ),
    "weak priors": (random_model(7, 12, 14, noise=(0.49, 0.51)), SHORT),
    "nothing": (empty_model(0, 0, 0), SHORT),
    "no mechanisms": (empty_model(3, 0, 2), SHORT),
    "no detectors": (empty_model(0, 3, 2), SHORT),
}
