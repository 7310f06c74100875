"""Models so small that every set of faults can be decoded."""

from functools import cache

import numpy as np
from scipy.sparse import csc_array

from runners.rank import single_rank
from workloads.relay.engines.choice import make_engine
from workloads.relay.estimation.estimator import estimate_rate
from workloads.relay.estimation.fault_decoder import FaultDecoder
from workloads.relay.inputs.model import Model
from workloads.relay.library import Decoder
from workloads.relay.problem import matrix_problem
from workloads.relay.settings import Settings

KEYWORDS = {"legs": 1, "pre_iterations": 12, "leg_iterations": 6}


@cache
def ladder(noise, odd=False):
    """A repetition code of nine bits with uneven priors, and three mechanisms that flip three detectors each.

    If `odd`, it also has mechanisms that never fire, that fire nearly always, and that no detector sees.
    """
    checks = np.eye(8, 9, dtype=np.uint8) + np.eye(8, 9, 1, dtype=np.uint8)
    triples = np.zeros((8, 3), np.uint8)
    for column, rows in enumerate([(0, 1, 2), (2, 4, 5), (5, 6, 7)]):
        triples[rows, column] = 1
    checks, priors = np.hstack([checks, triples]), noise * np.linspace(0.5, 2, 12)
    observables = np.eye(1, 12, dtype=np.uint8)
    if odd:
        priors[1], priors[4] = 0, 1 - noise
        checks, observables = np.pad(checks, ((0, 0), (0, 1))), np.pad(observables, ((0, 0), (0, 1)), constant_values=1)
        priors = np.append(priors, 3 * noise**3)
    return Model(csc_array(checks), csc_array(observables), priors)


@cache
def failing_sets(model):
    """The probability of failing with each set of faults, by that set's bits."""
    faults = np.arange(2**model.num_mechanisms)[:, None] >> np.arange(model.num_mechanisms) & 1
    fired = faults ^ (model.priors > 0.5)
    result = Decoder(model, device="cpu", **KEYWORDS).decode(fired @ model.checks.T % 2)
    fails = ~result.converged | (result.observables != fired @ model.observables.T % 2).any(axis=1)
    return np.where(fired, model.priors, 1 - model.priors).prod(axis=1) * fails


def bits_of(sets, model):
    return np.bitwise_or.reduce(1 << sets, axis=1) & (2**model.num_mechanisms - 1)


def fault_decoder_of(model):
    """Its clock counts iterations, so that no test depends on time."""
    return FaultDecoder(make_engine("numba", model, Settings(**KEYWORDS)), 1024, counts_iterations=True)


def estimated(model, iterations, seed=0, method="auto"):
    return estimate_rate(single_rank("cpu"), fault_decoder_of(model), matrix_problem(model), iterations, seed, method)
