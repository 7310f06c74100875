"""The search on recorded tables of GPU kernels, beside other tuners, and the time that a proposal takes.

A score is the optimum's time over the best time found, so it does not depend on the machine or its load.
The tables with peers' scores and the families' seeds used here are held out: design on the other tables and seeds.
"""

import functools
import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest import mock

import figures
import numpy as np
from figures import Options, Rows
from scipy.stats import spearmanr
from search_families import FAMILIES
from search_peers import PEERS
from search_problems import MADE_UP, Problem, rugged

from autotune.search import ensemble
from autotune.search.outcome import Guide
from autotune.search.session import Search
from search_spaces.space import Space
from workloads.replay.problem import read_recording

BUDGETS = (25, 50, 100, 200)
GUIDE_TRIALS = 100
GP_SEEDS = 10  # a study by GPSampler takes 10 s


@dataclass(frozen=True)
class SearchRun:
    """What one search on a problem tried, and how it scored."""

    trials: Guide
    proposers: Sequence[str]
    scores: np.ndarray  # after each trial of the budget, also those that a study had no need of
    seconds: np.ndarray  # of the CPU, for each proposal and the telling of its outcome


def study(
    problem: Problem,
    seed: int,
    trials: int,
    guides: Sequence[Guide] = (),
    sampler: str = "bandit",
    least: int = 0,
    limit: float = math.inf,
) -> SearchRun:
    """The search sees the valid points, and the outcomes of what it asked for. A failed trial counts as a trial.

    Once it has `least` trials, a study without noise ends at the optimum, since its score can no longer change.
    With a `limit` on the measuring time, it also ends there, and the search is told what each trial cost.
    """
    search = Search(problem.space, sampler, seed, 1, guides=guides, time_limited=limit < math.inf)
    noise = np.random.default_rng(seed)
    told, proposers, scores, seconds = [], [], [], []
    best, score, spent = math.inf, 0.0, 0.0
    while len(told) < trials and spent < limit and (len(told) < least or score < 1 or problem.noise):
        start = time.process_time()
        proposal = search.ask()
        asking = time.process_time() - start
        outcome = problem.outcome(proposal.config, best, noise)
        if limit < math.inf:
            outcome = replace(outcome, seconds=problem.cost(proposal.config))
            spent += outcome.seconds
        start = time.process_time()
        search.tell(proposal.config, outcome, proposal.proposer)
        seconds.append(asking + time.process_time() - start)
        if not outcome.failed and outcome.scores[0] < best:  # under noise, the leader need not be the truly fastest
            best, score = outcome.scores[0], problem.optimum / problem.time(proposal.config)
        told.append((proposal.config, outcome))
        proposers.append(proposal.proposer)
        scores.append(score)
    return SearchRun(told, proposers, np.pad(scores, (0, trials - len(scores)), "edge"), np.array(seconds))


def seeds(options: Options) -> range:
    return range(2 if options.quick else 30)


def folder(options: Options) -> Path:
    return options.data / "search"


def peers(options: Options) -> dict[str, dict[str, dict[str, float]]]:
    """The reference data's scores, by table, tuner and number of trials."""
    others, gp = (json.loads((folder(options) / name).read_text()) for name in ("peers.json", "gp_sampler.json"))
    return {name: {"optuna_gp": gp[name], **scores} for name, scores in others.items()}


def names(options: Options) -> list[str]:
    return sorted(path.name.removesuffix(".csv.gz") for path in folder(options).glob("*.csv.gz"))


@functools.cache
def table(options: Options, name: str) -> Problem:
    recording = read_recording(folder(options) / f"{name}.csv.gz")
    rows = recording.rows.values()
    times = [row.metrics["time_ms"] for row in rows if row.metrics]
    return Problem(
        Space(recording.parameters, points=[row.config for row in rows]),
        lambda config: recording.find(config).metrics.get("time_ms"),
        min(times),
        failure_cost=float(np.median(times)),
    )


@functools.cache
def cold_study(options: Options, name: str, seed: int) -> SearchRun:
    return study(
        table(options, name), seed, BUDGETS[-1] if name in peers(options) else GUIDE_TRIALS, least=GUIDE_TRIALS
    )


def cold_scores(options: Options, name: str) -> np.ndarray:
    return np.array([cold_study(options, name, seed).scores for seed in seeds(options)])


def summary(scores: Sequence[np.ndarray], budgets: Sequence[int] = BUDGETS) -> dict[str, str]:
    """The mean and its standard error, from an array of seeds by trials for each problem."""
    by_seed = np.mean(scores, axis=0)
    errors = np.sqrt(np.sum(np.var(scores, axis=1, ddof=1), axis=0) / len(by_seed)) / len(scores)
    return {str(n): f"{by_seed[:, n - 1].mean():.3f} ± {errors[n - 1]:.3f}" for n in budgets if n <= len(errors)}


def cold(options: Options) -> Rows:
    """Cold start: the score after so many trials"""
    published = peers(options)
    ours = [cold_scores(options, name) for name in published]
    rows = [{"tables": "those with peers", "tuner": "bandit", **summary(ours)}]
    means = {
        peer: {n: float(np.mean([each[peer][n] for each in published.values()])) for n in budgets}
        for peer, budgets in next(iter(published.values())).items()
    }
    rows += [{"tuner": peer} | {n: f"{score:.3f}" for n, score in mean.items()} for peer, mean in means.items()]
    gaps = {n: (1 - np.mean(ours, axis=(0, 1))[int(n) - 1]) / (1 - best) for n, best in best_peer(means).items()}
    rows.append({"tuner": "bandit's gap over the best peer's"} | {n: f"{gap:.2f}" for n, gap in gaps.items()})
    for name in names(options):
        rows.append({"tables": name, "tuner": "bandit", **summary([cold_scores(options, name)])})
        if name in published:
            rows.append({"tuner": "best peer"} | {n: f"{best:.3f}" for n, best in best_peer(published[name]).items()})
    return rows


def best_peer(by_peer: dict[str, dict[str, float]]) -> dict[str, float]:
    return {str(n): max(scores.get(str(n), 0) for scores in by_peer.values()) for n in BUDGETS}


def member(make: Callable[[np.random.Generator], Problem], seed: int) -> Problem:
    return make(np.random.default_rng([seed, 1]))


def families(options: Options) -> Iterator[dict[str, Any]]:
    """Families with many ordered values, beside other tuners"""
    for make in FAMILIES:
        ours = np.array([study(member(make, seed), seed, 50).scores for seed in seeds(options)])
        yield {"family": make.__name__, "tuner": "bandit", "seeds": len(ours), **summary([ours])}
        with mock.patch.object(ensemble, "TECHNIQUES", ensemble.TECHNIQUES[:1]):
            alone = np.array([study(member(make, seed), seed, 50).scores for seed in seeds(options)])
        yield {"tuner": f"{ensemble.TECHNIQUES[0].name} alone", "seeds": len(alone), **summary([alone])}
        for peer, scores in PEERS.items():
            count = min(len(ours), GP_SEEDS) if peer == "optuna_gp" else len(ours)
            theirs = np.array([scores(member(make, seed), seed, 50) for seed in range(count)])
            if count < len(ours):
                yield {"tuner": "bandit", "seeds": count, **summary([ours[:count]])}
            gap = np.mean(1 - ours[:count, -1]) / np.mean(1 - theirs[:, -1])
            yield {"tuner": peer, "seeds": count, **summary([theirs]), "bandit's gap over its own at 50": f"{gap:.2f}"}


def time_limit(options: Options) -> Iterator[dict[str, Any]]:
    """With a time limit: the share of the measuring time that gives the score of a search that ignores cost"""
    shares = []
    for name in peers(options):
        problem = table(options, name)
        blind = [timeline(problem, cold_study(options, name, seed)) for seed in seeds(options)]
        limits = {n: np.mean([spent[n - 1] for spent, _ in blind]) for n in BUDGETS[:2]}
        limit = max(limits.values())
        aware = [timeline(problem, study(problem, seed, BUDGETS[-1], limit=limit)) for seed in seeds(options)]
        clock = np.linspace(0, limit, 1001)
        row: dict[str, Any] = {"tables": name}
        for n, seconds in limits.items():
            wanted = mean_score(blind, seconds)
            reached = clock[mean_score(aware, clock) >= wanted]
            shares.append(reached[0] / seconds if len(reached) else math.inf)
            row |= {f"score in the time of {n}": f"{wanted:.3f}", f"share at {n}": share(shares[-1])}
        yield row
    means = np.exp(np.log(shares).reshape(-1, 2).mean(axis=0))
    yield {"tables": "geometric mean"} | {f"share at {n}": share(mean) for n, mean in zip(limits, means, strict=True)}


def share(fraction: float) -> str:
    return f"{fraction:.2f}" if fraction < math.inf else "not reached"


def timeline(problem: Problem, done: SearchRun) -> tuple[np.ndarray, np.ndarray]:
    """The measuring time so far and the score, after each trial."""
    return np.cumsum([problem.cost(config) for config, _ in done.trials]), done.scores[: len(done.trials)]


def mean_score(timelines: Sequence[tuple[np.ndarray, np.ndarray]], clock: Any) -> Any:
    """A trial counts once it has ended."""
    return np.mean(
        [np.append(0, scores)[np.searchsorted(spent, clock, "right")] for spent, scores in timelines], axis=0
    )


def warm(options: Options) -> Rows:
    """Warm start from 100 trials on one other GPU"""
    groups: dict[str, list[np.ndarray]] = {"every other GPU in turn": [], "the least alike GPU": [], "upside down": []}
    rows = []
    for name in peers(options):
        problem = table(options, name)
        others = other_gpus(name, names(options))
        likeness = {other: rank_correlation(problem, table(options, other)) for other in others}
        unlike = min(others, key=likeness.__getitem__)
        found: dict[str, list[np.ndarray]] = {key: [] for key in groups}
        for seed in seeds(options):
            guides = [guide(options, other, seed) for other in (others[seed % len(others)], unlike)]
            guides.append(upside_down(guide(options, name, seed)))
            for key, one in zip(groups, guides, strict=True):
                found[key].append(study(problem, seed, 100, [one]).scores)
        for key in groups:
            groups[key].append(np.array(found[key]))
        label = f"{unlike} (ρ = {likeness[unlike]:.2f})"
        rows.append({"tables": name, "guide": label, **summary(groups["the least alike GPU"][-1:], BUDGETS[:3])})
    groups["none"] = [cold_scores(options, name) for name in peers(options)]
    return [{"tables": "those with peers", "guide": k, **summary(v, BUDGETS[:3])} for k, v in groups.items()] + rows


def other_gpus(name: str, among: Iterable[str]) -> list[str]:
    return [other for other in among if other != name and other.split("_")[0] == name.split("_")[0]]


def guide(options: Options, name: str, seed: int) -> Guide:
    """Its seed differs from the guided study's, so the two share no random numbers."""
    return cold_study(options, name, (seed + 1) % len(seeds(options))).trials[:GUIDE_TRIALS]


def upside_down(trials: Guide) -> Guide:
    """The worst guide there is: this table's own trials, the slowest ranked first."""
    return [(config, type(outcome)([-score for score in outcome.scores])) for config, outcome in trials]


def rank_correlation(first: Problem, second: Problem) -> float:
    pairs = [(first.time(config), second.time(config)) for config in first.space.points]
    return float(spearmanr([pair for pair in pairs if None not in pair]).statistic)


def techniques(options: Options) -> Rows:
    """The ensemble, and each technique alone"""
    published, budgets = peers(options), BUDGETS[:3]
    rows = [{"technique": "ensemble", **summary([cold_scores(options, name) for name in published], budgets)}]
    # Each technique has had its first turn by trial 30, and nothing can improve on the optimum.
    studies = [cold_study(options, name, seed) for name in names(options) for seed in seeds(options)]
    later = [
        (proposer, each.scores[trial] > each.scores[trial - 1])
        for each in studies
        for trial, proposer in enumerate(each.proposers[:100])
        if trial >= 30 and each.scores[trial - 1] < 1
    ]
    for technique in ensemble.TECHNIQUES:
        with mock.patch.object(ensemble, "TECHNIQUES", [technique]):
            scores = [[study(table(options, n), seed, 100).scores for seed in seeds(options)] for n in published]
        own = [improved for proposer, improved in later if proposer == technique.name]
        part = {"share in the ensemble": f"{len(own) / len(later):.0%}", "of which new bests": f"{np.mean(own):.1%}"}
        rows.append({"technique": technique.name, **summary(np.array(scores), budgets), **part})
    return rows


def made_up(options: Options) -> Rows:
    """Made-up problems, beside Optuna's samplers"""
    rows = []
    for make in MADE_UP:
        for sampler in ("bandit", "tpe", "random"):
            scores = np.array([study(member(make, seed), seed, 50, sampler=sampler).scores for seed in seeds(options)])
            rows.append({"problem": make.__name__, "sampler": sampler, **summary([scores])})
    return rows


def proposals(options: Options) -> Rows:
    """Milliseconds of CPU for a proposal, over the 50 trials up to the one named"""
    large, longest = rugged(np.random.default_rng(0)), 400 if options.quick else 2000
    cases = [("gemm_RTX3090", table(options, "gemm_RTX3090"), [200]), ("10¹² points", large, [200, longest])]
    rows = []
    limited = ("10¹² points, with a time limit", large, [200])
    for case in (*cases, limited):
        name, problem, marks = case
        ours = study(problem, 0, marks[-1], least=marks[-1], limit=1e9 if case is limited else math.inf)
        for mark in marks:
            last = 1e3 * ours.seconds[mark - 50 : mark]
            rows.append(
                {
                    "space": name,
                    "trial": mark,
                    "mean": round(last.mean(), 1),
                    "slowest": round(last.max(), 1),
                    "TPE's mean": round(1e3 * tpe_seconds(problem, ours.trials[:mark]), 1),
                }
            )
    return rows


def tpe_seconds(problem: Problem, trials: Guide) -> float:
    """For a proposal from the same history, once it has been taken in."""
    search = Search(problem.space, "tpe", 0, 1)
    for config, outcome in trials:
        search.tell(config, outcome, "")
    search.ask()
    start = time.process_time()
    for _ in range(10):
        search.ask()
    return (time.process_time() - start) / 10


if __name__ == "__main__":
    figures.main("search", [cold, families, time_limit, warm, techniques, made_up, proposals])
