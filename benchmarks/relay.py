"""The Relay-BP decoder beside IBM's relay-bp. docs/benchmarks/relay.md gives the method."""

import os
import re
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import figures
import numpy as np
from decoding import GENERATED, TWO_GROSS, measure, named_problem, paired, problem_file

import autotune
from autotune.rates import paired_p_value
from runners.launch.launcher import Launcher
from runners.rank import single_rank
from runners.worker.caches import use_local_compile_caches
from workloads.contract import Effort
from workloads.relay.experiment.sampling import ModelShots
from workloads.relay.problem import ProblemTable, load_problem, read_problem

SURFACE = {"gamma0": 0.35, "gamma_low": -0.254, "gamma_high": 0.985}
BATCH_SIZES = [2**power for power in range(7, 18)]
CURVE_SECONDS = 60  # a curve ends where its next size is likely to take it past this
# The timed decoders. A slower one is given fewer shots, by this factor.
TIMED = {
    "int8": ({"precision": "int8"}, 1),
    "int16": ({}, 1),
    "float32": ({"precision": "float32"}, 4),
    "relay-bp": ({"engine": "relay-bp"}, 128),
}
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+bmi,+bmi2,+fma,+popcnt,+sse4.1,+sse4.2"}


def sizes(options):
    """Matrix sizes beside the reference table"""
    rows = []
    for line in (options.data / "README.md").read_text().splitlines():
        for name in re.findall(r"`(\w+\.(?:stim|dem))`", line) if line.startswith("|") else ():
            model = read_problem(options.data / "qec" / name).model
            ours = [model.num_detectors, model.num_mechanisms, model.num_edges, model.num_observables]
            published = [int(cell.replace(",", "")) for cell in line.split("|")[2:6]]
            found = dict(zip(("checks", "mechanisms", "edges", "observables"), ours, strict=True))
            rows.append({"file": name, **found, "equal": ours == published})
    return rows


def decoded(problem, sampled, **parameters):
    """The library's result on one core, and which shots it fails."""
    with autotune.relay.Decoder.from_matrices(
        problem.model.checks, problem.model.priors, observables=problem.model.observables, device="cpu", **parameters
    ) as decoder:
        result = decoder.decode(sampled.syndromes, bit_packed=True)
    return result, (result.observables != sampled.observables).any(1) | ~result.converged


def agreement(options):
    """Failures and iterations on the same shots as relay-bp"""
    rows = []
    cases = [("bb72_X_p003_basis.dem", {}, 8192), ("gross_X_p003_basis.dem", {}, 4096)]
    cases += [("bb72_X_p003.stim", {}, 512), ("surface7_X_p003.stim", SURFACE, 4096)]
    for name, strengths, shots in cases:
        problem = read_problem(options.data / "qec" / name)
        model, shots = problem.model, 64 if options.quick else shots
        sampled = ModelShots(model).sample(0, np.arange(shots))
        (ours, ours_failed), (theirs, theirs_failed) = (
            decoded(problem, sampled, engine=engine, **strengths) for engine in ("auto", "relay-bp")
        )
        gaps = ours.iterations - theirs.iterations
        rows.append(
            {
                "problem": name,
                "shots": shots,
                "failures": int(ours_failed.sum()),
                "relay-bp's": int(theirs_failed.sum()),
                "paired p": paired_p_value((ours_failed & ~theirs_failed).sum(), (theirs_failed & ~ours_failed).sum()),
                "iterations": ours.iterations.mean(),
                "relay-bp's ": theirs.iterations.mean(),
                "gap in standard errors": gaps.mean() / (gaps.std(ddof=1) / shots**0.5),
            }
        )
    return rows


def precisions(options):
    """Failures and iterations of int8 and of int16, on the same shots"""
    cases = [
        ("bb72_X_p003_basis.dem", {}, 1, 2**18),
        ("gross_X_p003_basis.dem", {}, 1, 2**16),
        ("bb72_X_p003.stim", {}, 1, 2**13),
        ("surface7_X_p003.stim", SURFACE, 1, 2**16),
        ("bb72, p = 0.0005 (basis)", {}, 1, 2**22),
        ("gross, p = 0.001 (basis)", {}, 3.5, 2**14),
        ("bb72, p = 1e-6 (basis)", {}, 2000, 2**17),
    ]
    for name, strengths, amplification, shots in cases:
        table = GENERATED.get(name) or problem_file(options, name)
        problem, shots = load_problem(ProblemTable(**table), Path()), 64 if options.quick else shots
        sampled = ModelShots(problem.model, amplification).sample(0, np.arange(shots))
        (narrow, narrow_failed), (wide, wide_failed) = (
            decoded(problem, sampled, precision=precision, **strengths) for precision in ("int8", "int16")
        )
        alone = int((narrow_failed & ~wide_failed).sum()), int((wide_failed & ~narrow_failed).sum())
        yield {
            "problem": name,
            "amplification": amplification,
            "shots": shots,
            "int8 failures": int(narrow_failed.sum()),
            "int16 failures": int(wide_failed.sum()),
            "paired p": paired_p_value(*alone),
            "int8 iterations": narrow.iterations.mean(),
            "int16 iterations": wide.iterations.mean(),
        }


def core_rates(rank, problem, shots, repeats, metric):
    """Each decoder's `metric` in each turn. They take turns, so that a change of load weighs on all alike."""
    turns = [
        {
            name: measure(rank, problem, config, Effort(units=max(1, shots // fewer)), seed).metrics[metric]
            for name, (config, fewer) in TIMED.items()
        }
        for seed in range(repeats)
    ]
    return {name: np.array([turn[name] for turn in turns]) for name in TIMED}


def vector_bits(_rank):
    from workloads.relay.engines.cpu.vectors import Layout

    return 8 * Layout.of("int16").vector_bytes


def beside_the_peer(options, cases, metric, unit, scale):
    """A row for each case and each width of vectors: the median rates, and the median ratios to the peer's."""
    launcher = Launcher("local", "cpu")
    with open("/proc/cpuinfo") as lines:
        has_avx512 = "avx512bw" in lines.read()
    for environment in [{}, AVX2] if has_avx512 else [{}]:
        with mock.patch.dict(os.environ, environment), launcher.team(launcher.take(1)) as team:
            for name, shots in cases:
                size = (shots // 64, 1) if options.quick else (shots, 3)
                rates = team.run(core_rates, GENERATED.get(name) or problem_file(options, name), *size, metric)[0]
                peer = rates["relay-bp"]
                yield {
                    "problem": name,
                    "vector bits": team.run(vector_bits)[0],
                    **{f"{key} {unit}": np.median(each) / scale for key, each in rates.items()},
                    **{f"{key} ÷ relay-bp": np.median(each / peer) for key, each in rates.items() if each is not peer},
                }


def speed(options):
    """Edge updates per second on one core"""
    cases = ("bb72_X_p003.stim", 2**13), ("gross_X_p003_basis.dem", 2**15)
    return beside_the_peer(options, cases, "edge_updates_per_second", "G/s", 1e9)


def low_noise(options):
    """Shots per second on one core at low noise, with sampling and counting"""
    cases = ("bb72, p = 0.0005 (basis)", 2**19), ("gross, p = 0.001 (basis)", 2**15)
    return beside_the_peer(options, cases, "shots_per_second", "shots/s", 1)


def two_devices(options):
    """Two devices beside two one-device runs at the same time, end to end"""
    launcher = Launcher("local", options.device)
    if len(devices := launcher.hardware().devices[:2]) < 2:
        return [{"problem": "there is only one device"}]
    config = {"batch_size": 256 if options.device == "cpu" else 4096}
    name, problem = named_problem(options, "gross_X_p003_basis.dem", "gross")
    problem = problem | {"shots": 2**12 if options.quick else 2**16}
    with (
        launcher.team(devices) as both,
        launcher.team(devices[:1]) as first,
        launcher.team(devices[1:]) as second,
        ThreadPoolExecutor(2) as threads,
    ):
        turns = []
        for _ in range(1 if options.quick else 5):
            apart = list(threads.map(lambda team: team.run(measure, problem, config)[0], (first, second)))
            together = both.run(measure, problem, config)[0]
            answers = [(s.events, s.metrics["mean_iterations"], s.metrics["mean_legs"]) for s in (*apart, together)]
            summed, rate = sum(s.metrics["shots_per_second"] for s in apart), together.metrics["shots_per_second"]
            turns.append((summed, rate, rate / summed, answers == [answers[0]] * 3))
    summed, rates, shares, same = zip(*turns, strict=True)
    return [
        {
            "problem": name,
            "shots": problem["shots"],
            "summed shots/s": statistics.median(summed),
            "two devices shots/s": statistics.median(rates),
            "share": statistics.median(shares),
            "least": min(shares),
            "most": max(shares),
            "identical": all(same),
        }
    ]


def memory(options):
    """A two-gross circuit, and its peak memory at ten times the shots"""
    launcher = Launcher("local", options.device)
    name, problem = named_problem(options, "two_gross_XZ_p003.stim", "two-gross")
    least = 16 if options.quick else 128 if options.device == "cpu" else 2048
    rows = []
    for shots in least, 10 * least:
        with launcher.team(launcher.take(1)) as team:
            config = {"batch_size": least // 4, **TWO_GROSS}
            metrics = team.run(measure, problem, config, Effort(units=shots))[0].metrics
        shown = ("shots", "failures", "mean_iterations", "edge_updates_per_second", "peak_memory_bytes")
        rows.append({"problem": name, **{key: metrics[key] for key in shown}})
    return rows


def correctness(options):
    """One GPU beside one CPU core, on the same shots of generated circuits"""
    gpu, core = single_rank(options.device), single_rank("cpu")
    for name, shots in ("gross (basis)", 1024), ("gross", 128):
        effort = Effort(units=shots // 8 if options.quick else shots)
        expected, found = (measure(rank, GENERATED[name], {"batch_size": 64}, effort) for rank in (core, gpu))
        counts = {key: found.metrics[key] for key in ("shots", "failures", "mean_iterations")}
        identical = (found.answer, found.events) == (expected.answer, expected.events)
        identical &= all(value == expected.metrics[key] for key, value in counts.items())
        yield {"device": gpu.device.model, "problem": name, **counts, "identical": identical}
        if not identical:
            raise SystemExit(f"{gpu.device.model} does not decode {name} as a CPU core does")


def curve(options, name):
    """Each size is checked against the CPU engine and then timed, as in a study's trial. The first compiles."""
    rank, deadline = single_rank(options.device), time.monotonic() + CURVE_SECONDS
    problem = GENERATED[name] | ({"shots": 64} if options.quick else {})
    sizes, seconds = (16, 32) if options.quick else BATCH_SIZES, 0.0
    for size in sizes:
        row = {"device": rank.device.model, "problem": name, "batch_size": size}
        if time.monotonic() + 2 * seconds > deadline:
            yield row | {"left out": "no time for this size and those above"}
            return
        began = time.monotonic()
        try:
            metrics = measure(rank, problem, {"batch_size": size}, Effort()).metrics
        except MemoryError:
            if size == sizes[0]:
                raise
            yield row | {"left out": "no memory for this size and those above"}
            return
        seconds, shot_rate = time.monotonic() - began if size > sizes[0] else 0, metrics["shots_per_second"]
        yield row | {
            "shots/s": shot_rate,
            "saturating shots": metrics.get("saturating_shots", ""),
            "G edge updates/s, decoding": metrics["edge_updates_per_second"] / 1e9,
            "G edge updates/s, end to end": shot_rate * metrics["edge_updates"] / metrics["shots"] / 1e9,
            "peak GB": metrics["peak_memory_bytes"] / 1e9,
        }


def batch_curve(options):
    """Speed against batch size on the generated gross circuit"""
    return curve(options, "gross")


def basis_curve(options):
    """Speed against batch size on the basis model of the generated gross circuit"""
    return curve(options, "gross (basis)")


def batch_study(options):
    """A study of the decoder's speed parameters on the gross circuit, and its winner beside one CPU core"""
    problem = GENERATED["gross (basis)"] | {"shots": 256} if options.quick else GENERATED["gross"]
    search = {"trials": 3} if options.quick else {"minutes": 3.0, "trial_timeout": 90}
    parameters = {"devices": 1}
    with tempfile.TemporaryDirectory() as folder:
        study = {"workload": "relay", "problem": problem, "search": search}
        result = autotune.tune(study, parameters, db=f"{folder}/study.db", device=options.device)
    launcher, winner, shots = Launcher("local", options.device), result["best"], Effort(units=256)
    with launcher.team(launcher.take(1)) as team:
        ours = team.run(measure, problem, winner["parameters"], shots)[0]
    core = measure(single_rank("cpu"), problem, {}, shots)
    if paired(ours, core) != (0, 0) or ours.metrics["mean_iterations"] != core.metrics["mean_iterations"]:
        raise SystemExit(f"the winner {winner['parameters']} does not decode as a CPU core does")
    tried = [trial["parameters"] for trial in result["trials"]]
    searched = dict.fromkeys(key for each in tried for key in each if each[key] != tried[0].get(key))
    return [
        {
            "device": result["device"],
            "trial": entry.get("number", "winner"),
            **{key: entry["parameters"].get(key, "") for key in searched},
            "shots/s": entry["metrics"].get("shots_per_second", entry.get("error")),
            "G edge updates/s": entry["metrics"].get("edge_updates_per_second", 0) / 1e9,
        }
        for entry in [winner, *result["trials"]]
    ]


if __name__ == "__main__":
    use_local_compile_caches()
    on_gpu = [correctness, batch_curve, basis_curve, batch_study, two_devices, memory]
    figures.main("relay", cpu=[sizes, agreement, precisions, speed, low_noise, two_devices, memory], gpu=on_gpu)
