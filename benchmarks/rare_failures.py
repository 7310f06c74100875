"""The sections of memory_strength.py on estimates of failure rates. docs/benchmarks/estimates.md has the method."""

import statistics
import time
import warnings

import numpy as np
import stim
from scipy.sparse import vstack

import autotune
from runners.rank import single_rank
from workloads.relay.engines.choice import make_engine
from workloads.relay.estimation.estimator import estimate_rate
from workloads.relay.estimation.fault_decoder import FaultDecoder
from workloads.relay.estimation.replicates import binomial_interval
from workloads.relay.inputs.matrices import model_from_matrices
from workloads.relay.library import Decoder
from workloads.relay.problem import Problem, matrix_problem
from workloads.relay.settings import Settings

SMALL_DECODER = {"legs": 2, "pre_iterations": 12, "leg_iterations": 6}
METHODS = ("importance sampling", "splitting")


def small_problems():
    """Three problems with at most 17 detectors and observables."""
    noise = dict.fromkeys(("after_clifford_depolarization", "before_measure_flip_probability"), 1e-5)
    circuit = stim.Circuit.generated("surface_code:rotated_memory_z", distance=3, rounds=2, **noise)
    yield "surface 3, two rounds, 1e-5", Problem(circuit, "basis")
    code = stim.Circuit.generated(
        "surface_code:rotated_memory_z", distance=5, rounds=1, before_round_data_depolarization=1e-4
    )
    first_round = Problem(code).model
    checks = first_round.checks[np.flatnonzero(first_round.checks.sum(axis=1))]
    model = model_from_matrices(checks, first_round.priors, first_round.observables)
    yield "surface 5, code capacity, 1e-4", matrix_problem(model)
    chain = np.eye(14, 15, dtype=int) + np.eye(14, 15, 1, dtype=int)
    model = model_from_matrices(chain, np.geomspace(1e-3, 1e-2, 15), np.eye(1, 15, dtype=int))
    yield "repetition 15, 1e-3 to 1e-2", matrix_problem(model)


def exact_rate(model):
    """Works out the probability of every pattern of detectors and observables, and decodes each."""
    flips = vstack([model.checks, model.observables]).toarray()
    patterns = np.arange(2 ** len(flips))
    probabilities = (patterns == 0).astype(float)
    for flipped, prior in zip(2 ** np.arange(len(flips)) @ flips, model.priors, strict=True):
        probabilities = (1 - prior) * probabilities + prior * probabilities[patterns ^ flipped]
    syndromes, observables = np.hsplit(patterns[:, None] >> np.arange(len(flips)) & 1, [model.num_detectors])
    result = Decoder(model, device="cpu", **SMALL_DECODER).decode(syndromes)
    return probabilities[~result.converged | (result.observables != observables).any(axis=1)].sum()


def estimate_coverage(options):
    """Estimates on small models, with a fixed number of iterations: how often the interval holds the exact rate"""
    rank = single_rank("cpu")
    for name, problem in small_problems():
        truth, engine = exact_rate(problem.model), make_engine("numba", problem.model, Settings(**SMALL_DECODER))
        for method, runs in zip(METHODS, (80, 30), strict=True):
            fault_decoders = (
                FaultDecoder(engine, 1024, counts_iterations=True) for _ in range(2 if options.quick else runs)
            )
            found = [
                estimate_rate(rank, fault_decoder, problem, 25_000, seed, method)
                for seed, fault_decoder in enumerate(fault_decoders)
            ]
            ratios = [each.rate / truth for each in found]
            yield {
                "problem": name,
                "exact rate": truth,
                "method": method,
                "runs": len(found),
                "covered": sum(bool(each.low <= truth <= each.high) for each in found),
                "mean ÷ exact": statistics.fmean(ratios),
                "standard error": statistics.stdev(ratios) / len(ratios) ** 0.5,
                "median high ÷ low": statistics.median(each.high / max(each.low, 1e-300) for each in found),
                "disagreed": sum(not each.replicates_agree for each in found),
            }


def estimated(options, problem, seconds, method="auto"):
    """A row for one call of the library, on one device."""
    began, seconds = time.monotonic(), seconds / 100 if options.quick else seconds
    with warnings.catch_warnings(action="ignore"):  # the row says whether the replicates agree
        found = autotune.relay.estimate(
            problem, seconds=seconds, method=method, detectors="basis", device=options.device
        )
    return {
        "problem": ", ".join(map(str, problem.values())),
        "method": found.method,
        "seconds": time.monotonic() - began,
        "rate": found.rate,
        "low": found.low,
        "high": found.high,
        "effective replicates": found.effective_replicates,
        "agree": found.replicates_agree,
        "commonest weight": max(found.weights, key=found.weights.get, default=""),
        "lightest": "" if found.lightest is None else len(found.lightest),
    }


def counted(options, problem, failures):
    """Direct sampling of the circuit by Stim, which shares no code with an estimate but the decoder."""
    with autotune.relay.Decoder(problem, detectors="basis", device=options.device) as decoder:
        sampler, began, shots, failed = decoder.source.compile_detector_sampler(seed=0), time.monotonic(), 0, 0
        while not shots or (failed < failures and not options.quick):
            syndromes, flips = sampler.sample(2**14, separate_observables=True, bit_packed=True)
            result = decoder.decode(syndromes, bit_packed=True)
            shots += len(syndromes)
            failed += np.count_nonzero(~result.converged | (result.observables != flips).any(axis=1))
    low, high = binomial_interval(failed, shots)
    seconds = time.monotonic() - began
    return {"method": "Stim's shots", "seconds": seconds, "rate": failed / shots, "low": low, "high": high} | {
        "effective replicates": int(failed)
    }


def agreement(options, problem, seconds):
    """Direct sampling until 50 shots fail, and then each method, forced."""
    direct = counted(options, problem, 50)
    yield {"problem": ", ".join(map(str, problem.values()))} | direct
    for method, its_seconds in zip(METHODS, seconds, strict=True):
        row = estimated(options, problem, its_seconds, method)
        yield row | {"overlaps": row["low"] <= direct["high"] and direct["low"] <= row["high"]}


def estimate_agreement(options):
    """Estimates beside direct sampling to 50 failures (basis): bb72 and a surface code"""
    yield from agreement(options, {"code": "bb72", "noise": 0.0003}, (20, 30))
    yield from agreement(options, {"code": "surface", "distance": 5, "noise": 0.0005}, (20, 30))


def estimate_agreement_gross(options):
    """Estimates beside direct sampling to 50 failures (basis): the gross code"""
    yield from agreement(options, {"code": "gross", "noise": 0.0015}, (60, 180))


def estimate_bb72(options):
    """bb72 (basis) near a failure rate of 1e-9, in five minutes"""
    yield estimated(options, {"code": "bb72", "noise": 0.00002}, 290)


def estimate_gross(options):
    """The gross code (basis) at p = 0.0005, in five minutes"""
    yield estimated(options, {"code": "gross", "noise": 0.0005}, 290)


SECTIONS = [estimate_coverage, estimate_agreement, estimate_agreement_gross, estimate_bb72, estimate_gross]
