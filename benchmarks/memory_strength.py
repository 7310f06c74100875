"""Tuned memory strengths beside the published ones and TPE's. docs/benchmarks/memory-strength.md has the method."""

import functools
import json
import os
import queue
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import figures
import rare_failures
import tomli_w
from decoding import TWO_GROSS, measure, named_problem, paired, problem_file, two_device_team
from published_rates import ibm_table

import autotune
from autotune.rates import paired_p_value
from workloads.contract import Effort
from workloads.support.sizes import ceil_div

WIDE = {
    "gamma0": {"low": 0.0, "high": 0.7, "step": 0.025},
    "gamma_low": {"low": -0.6, "high": 0.3},
    "gamma_high": {"low": 0.3, "high": 1.1},
}
START = {"gamma0": 0.35, "gamma_low": 0.0, "gamma_high": 0.8}  # in place of the default, which is a published interval
GROSS = {"gamma0": 0.125, "gamma_low": -0.24, "gamma_high": 0.66}
LOW_NOISE = {
    "workload": "relay",
    "problem": {"code": "bb72", "noise": 0.0005, "detectors": "basis", "shots": 16384},
    "parameters": WIDE,
    "objective": {"minimize": "failures"},
    "search": {"trials": 30, "confirm_shots": 600_000},
}
GROSS_LOW_NOISE = Path(__file__).parents[1] / "studies" / "relay_gross_low_noise.toml"
FRESH_PARTS = 20  # in which fresh shots are decoded, so that progress shows


def tuned(options, problem, seed, trials, devices, **pinned):
    """The winner's strengths, the run's minutes, and the edge updates of its search."""
    from autotune.store.reader import Reader

    study = {"workload": "relay", "problem": problem, "objective": {"minimize": "failures"}}
    study["search"] = {"trials": 8 if options.quick else trials, "minutes": 14, "seed": seed, "confirm_shots": 256}
    study["search"]["amplify"] = False  # these sections measure the search on true shots
    study["parameters"], began = WIDE | pinned | {"legs": 50, "devices": devices}, time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        result = autotune.tune(study, defaults=START, db=f"{folder}/study.db", device=options.device)
        minutes = (time.monotonic() - began) / 60
        with Reader(f"{folder}/study.db") as reader:
            samples = [each for each in reader.samples(reader.studies()[0].id) if each.stream.startswith("counts")]
    strengths = {name: result["best"]["parameters"][name] for name in WIDE}
    return strengths, minutes, sum(sample.metrics["edge_updates"] for sample in samples)


def beside(ours, theirs):
    return {
        "shots": ours.units,
        "failures": ours.metrics["failures"],
        "published failures": theirs.metrics["failures"],
        "paired p": paired_p_value(*paired(ours, theirs)),
        "iterations": ours.metrics["mean_iterations"],
        "÷ published": ours.metrics["mean_iterations"] / theirs.metrics["mean_iterations"],
    }


def against_published(options, problem, published, runs, trials):
    fresh, rows = Effort(units=256 if options.quick else 20_000), []
    with two_device_team(options) as team:
        theirs = team.run(measure, problem, published, fresh)[0]
        for seed, pinned in runs[:1] if options.quick else runs:
            strengths, minutes, _ = tuned(options, problem, seed, trials, len(team.devices), **pinned)
            ours = team.run(measure, problem, strengths, fresh)[0]
            run = {"seed": seed, "pinned": ", ".join(pinned), "minutes": minutes}
            rows.append(run | strengths | beside(ours, theirs))
            print(rows[-1], file=sys.stderr, flush=True)  # a run takes minutes
    return rows


def two_gross(options):
    """Two-gross (basis), 50 legs: the winner beside the published interval, on the same fresh shots"""
    problem = problem_file(options, "two_gross_X_p003_basis.dem", shots=512 if options.quick else 8192)
    return against_published(options, problem, TWO_GROSS, [(0, {}), (1, {}), (2, {}), (0, {"gamma0": 0.125})], 50)


def common_failures(options):
    """Gross at p = 0.005 (basis): the winner beside the published interval, on the same fresh shots"""
    problem = problem_file(options, "gross_X_p005.stim", detectors="basis", shots=256 if options.quick else 4096)
    return against_published(options, problem, GROSS, [(0, {})], 40)


def with_tpe(team, problem, seed, budgets):
    """Optuna's TPE on the same shots in every trial: its best strengths and its spending, on passing each budget."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study, spent = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)), 0
    study.enqueue_trial(START)
    for budget in budgets:
        while spent < budget:
            trial = study.ask()
            config = {name: trial.suggest_float(name, **ends) for name, ends in WIDE.items()}
            metrics = team.run(measure, problem, config, Effort(stated=True), seed + 1)[0].metrics
            study.tell(trial, metrics["failures"])
            spent += metrics["edge_updates"]
        yield study.best_params, spent, len(study.trials)


def economy(options):
    """bb72 (basis): the winners' failures on the same fresh shots, and what the searches spent"""
    problem = problem_file(options, "bb72_X_p003_basis.dem", shots=1024 if options.quick else 16384)
    fresh, trials, factors = Effort(units=4096 if options.quick else 2**17), 36, (1, 2.5, 5)
    found = {"successive halving": [], **{f"TPE, with {factor} times the work": [] for factor in factors}}
    with two_device_team(options) as team:
        failures = functools.cache(lambda items: team.run(measure, problem, dict(items), fresh)[0].metrics["failures"])
        for seed in range(2 if options.quick else 6):
            strengths, _, spent = tuned(options, problem, seed, trials, len(team.devices))
            runs = [(strengths, spent, trials), *with_tpe(team, problem, seed, [spent * each for each in factors])]
            for results, (config, *cost) in zip(found.values(), runs, strict=True):
                results.append((failures(tuple(config.items())), *cost))
    rows = []
    for name, results in found.items():
        counts, work, tried = zip(*results, strict=True)
        rows.append(
            {
                "search": name,
                "mean trials": statistics.fmean(tried),
                "mean G edge updates": statistics.fmean(work) / 1e9,
                "mean failures": statistics.fmean(counts),
                "standard error": statistics.stdev(counts) / len(counts) ** 0.5,
                "by seed": " ".join(map(str, counts)),
                "of shots": fresh.units,
            }
        )
    return rows


def paper(options):
    """A two-gross circuit at 50 legs: the two published intervals on the same shots"""
    name, problem = named_problem(options, "two_gross_XZ_p003.stim", "two-gross")
    shots = Effort(units=32 if options.quick else 1024)
    with two_device_team(options) as team:
        samples = [team.run(measure, problem, strengths, shots)[0] for strengths in (GROSS, TWO_GROSS)]
    shown = ("shots", "failures", "unconverged", "mean_iterations", "mean_legs")
    return [
        {"problem": name, **strengths, **{key: sample.metrics[key] for key in shown}}
        | {"paired p": paired_p_value(*paired(*samples))}
        for strengths, sample in zip((GROSS, TWO_GROSS), samples, strict=True)
    ]


def run_command(study, seed, cores, changes):
    """`autotune run` on these cores alone: the winner, the minutes from start to end, and the certificate's samples."""
    from autotune.store.reader import Reader

    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "study.toml").write_text(tomli_w.dumps(study))
        command = ["taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable, "-m", "autotune", "run", file]
        command += ["--json", "--device=cpu", f"--seed={seed}", f"--db={folder}/study.db"]
        began = time.monotonic()
        printed = subprocess.check_output([*command, *(f"--set={change}" for change in changes)])
        minutes, best = (time.monotonic() - began) / 60, json.loads(printed)["best"]
        with Reader(f"{folder}/study.db") as reader:
            record = reader.studies()[0]
            samples = [each for each in reader.samples(record.id) if each.stream.startswith("certificate")]
    print(f"seed {seed}, in {minutes:.1f} minutes: {best['parameters']}", *best["verdict"], sep="\n", file=sys.stderr)
    certified = {
        name: [each for each in samples if each.parameters == config]
        for name, config in (("winner", best["parameters"]), ("default", record.default))
    }
    return best["parameters"], minutes, certified


def fresh_samples(team, problem, config, shots):
    """Every configuration gets the same shots. Large shards, which change no answer, keep the team's overhead small."""
    samples, size = [], ceil_div(shots, FRESH_PARTS)
    for part, start in enumerate(range(0, shots, size or 1)):
        effort = Effort(units=min(size, shots - start))
        samples.append(team.run(measure, problem, {**config, "batch_size": 2048}, effort, part)[0])
        failures = sum(sample.metrics["failures"] for sample in samples)
        print(f"{failures} failures in {start + effort.units:,} of {shots:,} fresh shots", file=sys.stderr, flush=True)
    return samples


def beside_default(ours, theirs):
    """The figures of two lists of samples, part by part on the same shots."""
    shots = sum(sample.units for sample in ours)
    failures, iterations = (
        [sum(figure(sample) for sample in samples) for samples in (ours, theirs)]
        for figure in (lambda each: each.metrics["failures"], lambda each: each.metrics["mean_iterations"] * each.units)
    )
    alone = [sum(counts) for counts in zip(*map(paired, ours, theirs), strict=True)]
    return {
        "shots": shots,
        "failures": failures[0],
        "default failures": failures[1],
        "failures ÷ default": failures[0] / failures[1] if failures[1] else "",
        "paired p": paired_p_value(*alone),
        "wrong observables": sum(sample.metrics["wrong_observables"] for sample in ours),
        "default wrong observables": sum(sample.metrics["wrong_observables"] for sample in theirs),
        "iterations": iterations[0] / shots,
        "iterations ÷ default": iterations[0] / iterations[1],
    }


def searched(study, config):
    return {name: config[name] for name, entry in study["parameters"].items() if isinstance(entry, dict)}


def low_noise(options):
    """bb72 at p = 0.0005 (basis), a core for each seed: the winners beside the default, on the same fresh shots"""
    study, free, seeds = LOW_NOISE, queue.SimpleQueue(), options.seeds or range(1 if options.quick else 5)
    changes = ["search.trials=4", "problem.shots=2048", "search.confirm_shots=2048"] if options.quick else []
    for core in (cores := sorted(os.sched_getaffinity(0))[:2]):
        free.put(core)

    def on_a_free_core(seed):
        core = free.get()
        try:
            return run_command(study, seed, [core], changes)
        finally:
            free.put(core)

    with ThreadPoolExecutor(len(cores)) as threads:
        runs = list(threads.map(on_a_free_core, seeds))
    with two_device_team(options) as team:
        shots, ours, theirs = 20_000 if options.quick else 20_000_000, [], []
        decoded = functools.cache(lambda items: fresh_samples(team, study["problem"], dict(items), shots))
        for seed, (config, minutes, certified) in zip(seeds, runs, strict=True):
            pair = [decoded(tuple(sorted(certified[name][0].parameters.items()))) for name in ("winner", "default")]
            ours, theirs = ours + pair[0], theirs + pair[1]
            yield {"seed": seed, "minutes": minutes} | searched(study, config) | beside_default(*pair)
    yield {"seed": "mean", "failures ÷ default": beside_default(ours, theirs)["failures ÷ default"]}


def gross_low_noise(options):
    """Gross at p = 0.001 (basis), on two cores: the shipped study's winner beside the default, on the same shots"""
    study, shots = tomllib.loads(GROSS_LOW_NOISE.read_text()), 1024 if options.quick else 10_000_000
    short = ["search.trials=2", "problem.shots=512", "search.confirm_shots=512", "solutions=1"]
    changes = short if options.quick else []
    for seed in options.seeds or [0]:
        config, minutes, certified = run_command(study, seed, sorted(os.sched_getaffinity(0))[:2], changes)
        left = max(0, shots - sum(sample.units for sample in certified["winner"]))  # no search saw those either
        with two_device_team(options) as team:
            decoded = functools.cache(lambda items: fresh_samples(team, study["problem"], dict(items), left))  # noqa: B023
            pair = [[*each, *decoded(tuple(sorted(each[0].parameters.items())))] for each in certified.values()]
        yield {"seed": seed, "minutes": minutes} | searched(study, config) | beside_default(*pair)


if __name__ == "__main__":
    sections = [two_gross, common_failures, economy, paper, ibm_table, low_noise, gross_low_noise]
    figures.main("memory_strength", cpu=[*sections, *rare_failures.SECTIONS], gpu=[paper])
