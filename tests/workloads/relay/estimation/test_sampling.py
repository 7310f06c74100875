"""Each part of an estimate has the distribution that it claims, against enumeration."""

import itertools
import math

import numpy as np
import pytest
from scipy.stats import chisquare

from tests.workloads.relay.estimation.enumerated import bits_of, failing_sets, fault_decoder_of, ladder
from workloads.relay.estimation import faults as faults_module
from workloads.relay.estimation.chains import MOVES, Chains, step
from workloads.relay.estimation.faults import FaultModel
from workloads.relay.estimation.proposal import Proposal
from workloads.relay.estimation.splitting import ReplicateDesign, split


def p_value(counts, probabilities):
    """Pearson's test, with the rare cells pooled."""
    expected = probabilities / probabilities.sum() * counts.sum()
    common = expected >= 10
    assert common.sum() > 10
    return chisquare([*counts[common], counts[~common].sum()], [*expected[common], expected[~common].sum()]).pvalue


def test_the_likelihood_ratio_gives_the_frequency_of_every_planted_set():
    model = ladder(0.01, odd=True)
    faults, rates = FaultModel(model), -np.log1p(-np.minimum(model.priors, 1 - model.priors))
    proposal = Proposal.planting(faults, 2, 4)
    sets = np.array(list(itertools.combinations_with_replacement(np.flatnonzero([*rates, 1]), 4)))
    truth = np.append(rates, 1)[sets].prod(axis=1) * math.exp(-rates.sum())
    truth /= [math.prod(map(math.factorial, np.bincount(row, minlength=14)[:-1])) for row in sets]
    expected = truth * np.exp(proposal.log_ratios(sets))

    drawn = np.sort(proposal.draw(np.random.default_rng(0), 200_000), axis=1)
    digits = 14 ** np.arange(4)
    counts = np.bincount(drawn[faults.sizes(drawn) <= 4, :4] @ digits, minlength=14**4)[sets @ digits]
    assert counts.sum() / len(drawn) == pytest.approx(expected.sum(), abs=0.003)
    assert p_value(counts, expected) > 0.001


def test_forests_are_counted_alike_in_one_piece_and_in_many(monkeypatch):
    faults = FaultModel(ladder(0.01))
    sets = Proposal.planting(faults, 3, 8).draw(np.random.default_rng(0), 9)
    whole = faults.links(sets)
    monkeypatch.setattr(faults_module, "_DENSE_ENTRIES", 1)
    np.testing.assert_allclose(faults.links(sets).log_forests, whole.log_forests)
    np.testing.assert_allclose(faults.links(sets).attraction, whole.attraction)


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("level", [0, 1])
def test_a_move_keeps_the_distribution_of_the_failing_sets(move, level):
    model, rng = ladder(0.1), np.random.default_rng(1)
    fault_decoder = fault_decoder_of(model)
    proposal = Proposal.planting(fault_decoder.faults, 1, 3)

    def failures(source, shots):
        sets = source.draw(rng, shots)
        return sets[fault_decoder.fails(sets)]

    if level:
        start = failures(proposal, 12_000)
        expected = np.bincount(bits_of(failures(proposal, 150_000), model), minlength=2**12)
    else:
        start, expected = failures(Proposal.planting(fault_decoder.faults, 0, 0), 60_000), failing_sets(model)
    chains = Chains.at(np.sort(start, axis=1), proposal)
    for _ in range(6):
        chains = step(chains, move, level, proposal, fault_decoder, rng)
    ends = bits_of(chains.sets, model)
    assert (ends != bits_of(start, model)).mean() > 0.2 and failing_sets(model)[ends].all()
    assert p_value(np.bincount(ends, minlength=2**12), expected) > 0.0001
    weights = np.bitwise_count(np.arange(2**12))
    assert weights[ends].mean() == pytest.approx(np.average(weights, weights=expected), abs=0.07)


@pytest.mark.long
def test_splitting_is_unbiased_even_with_two_or_three_chains():
    model = ladder(0.01, odd=True)
    fault_decoder = fault_decoder_of(model)
    design = ReplicateDesign(Proposal.planting(fault_decoder.faults, 2, 4), shots=16, levels=3, together=1500)
    found = split(design, fault_decoder, np.random.default_rng(0), deadline=700_000)
    error = found.mean * math.sqrt(1 / found.effective - 1 / found.count)
    assert abs(found.mean - failing_sets(model).sum()) < 3 * error < 0.2 * found.mean
