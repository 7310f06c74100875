"""Logical failures beside those that IBM recorded. docs/benchmarks/published-rates.md has the method."""

import math

from decoding import measure, problem_file, two_device_team
from scipy.stats import binomtest

from workloads.contract import Effort

# From examples/data/bicycle_bivariate_144_12_12_fine_ler_sweep.csv in IBM's trmue/relay: the X memory, on its basis.
IBM_SETTINGS = {"gamma0": 0.15, "gamma_low": -0.226284, "gamma_high": 0.621602, "legs": 300, "solutions": 5}
IBM_SETTINGS |= {"pre_iterations": 80, "leg_iterations": 60}
IBM_COUNTS = {0.005: (216, 5_000), 0.004: (53, 10_000), 0.003: (32, 100_000), 0.002: (19, 1_000_000)}
ALPHA = 0.05


def rate_ratio(ours, our_shots, theirs, their_shots):
    """The exact conditional test of two Poisson rates, and its 95% interval for our rate over theirs.

    Given the total of both counts, ours is binomial, and with equal rates its chance is our share of the shots.
    """
    test = binomtest(ours, ours + theirs, our_shots / (our_shots + their_shots))
    ends = test.proportion_ci(1 - ALPHA)
    low, high = (share / (1 - share) * their_shots / our_shots if share < 1 else math.inf for share in ends)
    return {
        "ratio": ours / our_shots / (theirs / their_shots),
        "95% interval": f"{low:.2f} to {high:.2f}",
        "p-value": test.pvalue,
        "agrees": bool(test.pvalue > ALPHA / (len(IBM_COUNTS) + 1)),  # Bonferroni, over the points and their total
    }


def ibm_table(options):
    """Gross X memory (basis) with IBM's circuit and settings: wrong observables beside IBM's"""
    thinning, total = 200 if options.quick else 1, 0
    with two_device_team(options) as team:
        for seed, (noise, (theirs, shots)) in enumerate(IBM_COUNTS.items()):
            problem = problem_file(options, "gross_X_p003.stim", noise_scale=noise / 0.003, detectors="basis")
            metrics = team.run(measure, problem, IBM_SETTINGS, Effort(units=shots // thinning), seed)[0].metrics
            ours = metrics["wrong_observables"]
            total += ours
            yield (
                {"p": noise, "shots": metrics["shots"], "IBM": theirs, "wrong_observables": ours}
                | rate_ratio(ours, metrics["shots"], theirs, shots)
                | {name: metrics[name] for name in ("failures", "mean_iterations", "p99_iterations")}
            )
    theirs = sum(count for count, _ in IBM_COUNTS.values())  # our share of the shots is the same at every point
    yield {"p": "all", "IBM": theirs, "wrong_observables": total} | rate_ratio(total, 1, theirs, thinning)
