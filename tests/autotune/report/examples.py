"""Made-up studies of each kind, whose right reading is known by construction."""

import math
import random
from dataclasses import asdict, replace

from autotune.records import Attempt, Finalist, StudyRecord, StudyResults, TrialRecord, Winner
from search_spaces.parameters import Choice, Integer, PowerOfTwo, Real, to_table
from workloads.contract import Chart, Mark, Metric

START, END, LATER = (f"2026-03-0{day}T10:00:00+00:00" for day in (1, 2, 3))
PROPOSERS = ("surrogate", "surrogate", "neighbours", "evolution")
COUNT = Metric("count", out_of="shots", rate="failure_rate")
RATE = Metric("timing", "higher")
MARKUP = [
    "</script><script>document.title='run'</script>",
    '<a href="#elsewhere">link</a><b>bold</b> &amp; %{x} $x$',
    "=SUM(A1)",
    '<!--<script> "quoted", {{ 7 * 7 }} é',
]


def study(name, space, metrics, objectives, charts=(), problem=None, device="Model A", **fields):
    record = StudyRecord(
        id=f"{name}/{device}/{problem}",
        name=name,
        workload="example",
        device=device,
        device_count=1,
        problem_hash=f"hash of {problem}",
        kernel_version="1",
        identity={},
        definition={"workload": "example", "problem": problem or {}, "search": {"trials": 40}},
        space={key: to_table(parameter) for key, parameter in space.items()},
        default=None,
        objectives=objectives,
        require=(),
        metrics={key: asdict(metric) for key, metric in metrics.items()},
        charts=[asdict(chart) for chart in charts],
        snippet=f"import autotune\n\nsettings = autotune.best({name!r})",
        environment={"device": device, "cores": 2, "memory_bytes": 16e9, "versions": {"python": "3.11.2"}},
        created=START,
    )
    return replace(record, **fields)


def trial(number, parameters, metrics, score, **fields):
    proposer = PROPOSERS[number % len(PROPOSERS)] if number else "default"
    return replace(TrialRecord(number, "complete", parameters, proposer, START, START, metrics, {}, [score]), **fields)


def failed(number, parameters, cause, error, output=None):
    return trial(number, parameters, {}, 0, state="failed", scores=(), cause=cause, error=error, output=output)


def winner(record, best, verdict=("It won.",), finalists=(), details=None, metrics=None):
    owner = record.id, record.name, record.workload, record.device, record.problem_hash, record.kernel_version
    return Winner("w", *owner, best.parameters, metrics or best.metrics, verdict, finalists, details or {}, {}, END)


def batches(device="Model A", peak=1000.0, half=64, fits=8192):
    """The rate is peak × size / (size + half), so it first reaches 95% of its best between 8 and 16 times `half`."""
    chart = Chart("curve", "Throughput against batch size", "batch_size", ["shots_per_second"], log_x=True)
    space = {"batch_size": PowerOfTwo(16, 32768), "legs": Choice([50])}
    metrics = {"shots_per_second": RATE, "peak_memory_bytes": Metric("exact")}
    record = study("batches", space, metrics, {"shots_per_second": "maximize"}, [chart], device=device)
    trials = []
    for number, size in enumerate(space["batch_size"].values):
        rate, config = peak * size / (size + half), {"batch_size": size, "legs": 50}
        if size > fits:
            trials.append(failed(number, config, "out_of_memory", f"tried to allocate {size} MB", "the last words"))
        else:
            figures = {"shots_per_second": rate, "peak_memory_bytes": size * 1e6}
            trials.append(trial(number, config, figures, -rate, standard_errors={"shots_per_second": rate / 50}))
    *_, beaten, tie, best = (each for each in trials if each.state == "complete")
    finalists = [
        Finalist(trials[0].parameters, trials[0].metrics, "beaten", is_default=True),
        Finalist(best.parameters, best.metrics, "winner", gain=(4.96, 4.71, 5.22)),
        Finalist(tie.parameters, tie.metrics, "tie", gain=(4.92, 4.6, 5.2)),
        Finalist(beaten.parameters, beaten.metrics, "beaten", gain=(4.4, 4.2, 4.6)),
    ]
    record = replace(record, default=trials[0].parameters)
    return StudyResults(record, trials, [winner(record, best, ["It is 4.96 times the default."], finalists)], [])


def scaling():
    """A tenth of the whole is serial, and none of the inner part."""
    chart = Chart("speedup", "Speed-up against devices", "devices", ["seconds", "inner_per_second"])
    metrics = {"seconds": Metric("timing", help="end to end"), "inner_per_second": replace(RATE, help="inner part")}
    record = study("scaling", {"devices": PowerOfTwo(2, 16)}, metrics, {"seconds": "minimize"}, [chart])
    trials = []
    for number, devices in enumerate((2, 4, 8, 16)):
        figures = {"seconds": 1 + 18 / devices, "inner_per_second": 50.0 * devices}
        errors = {"seconds": figures["seconds"] * 0.03}
        trials.append(trial(number, {"devices": devices}, figures, figures["seconds"], standard_errors=errors))
    return StudyResults(record, trials, [winner(record, trials[-1])], [])


def memory(noise=0.003, failures=0, default_failures=31, count=60):
    marks = [Mark("first paper", -0.24, 0.66), Mark("second paper", -0.161, 0.815)]
    chart = Chart("plane", "Memory strengths", "gamma_low", ["gamma_high"], color="failures", marks=marks)
    space = {"gamma_low": Real(-0.6, 0.3), "gamma_high": Real(0.3, 1.1), "gamma0": Real(0, 0.7)}
    metrics = {"failures": COUNT, "shots": Metric("exact")}
    record = study("memory", space, metrics, {"failures": "minimize"}, [chart], {"code": "gross", "noise": noise})
    draw, trials = random.Random(1), []
    for number in range(count):
        config = {name: draw.uniform(parameter.low, parameter.high) for name, parameter in space.items()}
        rate = math.hypot(config["gamma_low"] + 0.16, config["gamma_high"] - 0.8) ** 4
        shots = 200 if rate > 0.01 else 2000
        figures = {"failures": int(rate * shots), "shots": shots, "failure_rate": int(rate * shots) / shots}
        trials.append(trial(number, config, figures, rate, state="pruned" if rate > 0.01 else "complete"))
    best = min(trials, key=lambda each: each.scores)
    figures = {"failures": failures, "shots": 100_000, "default_failures": default_failures, "confidence": 0.975}
    figures |= {"failure_rate_upper": 3.69e-5 + 1.3e-5 * failures, "paired_p_value": 1e-9}
    verdict = [f"{failures} in 100,000 shots."]
    passed = Attempt("b", record.id, 2, best.parameters, None, "failures", 0, 100_000, 1000, 0.025, "passed", START)
    attempts = [
        replace(passed, id="a", number=1, state="failed", metrics={"failures": 9}, verdict=["9 is too many."]),
        replace(passed, metrics=figures, verdict=verdict),
    ]
    record = replace(record, default=trials[0].parameters)
    return StudyResults(record, trials, [winner(record, best, verdict, metrics=figures)], attempts)


def noise_sweep():
    return [memory(0.001, 0, 0, 8), memory(0.002, 0, 12, 8), memory(0.003, 10, 150, 8), memory(0.005, 900, 2500, 8)]


def stages():
    charts = [
        Chart("table", "Steps", "step", ["kind", "flops"], source="steps"),
        Chart("bars", "Predicted and measured", "part", ["predicted", "measured"], source="plan", unit="seconds"),
        Chart("lines", "Energy by round", "round", ["energy"], source="rounds", unit="Hartree"),
        Chart("lines", "Never reported", "round", ["variance"], source="rounds"),
    ]
    space = {"chunks": Integer(1, 6), "plan": Choice(["slice", "distribute"])}
    metrics = {"seconds": Metric("timing"), "peak_memory_bytes": Metric("exact")}
    record = study("stages", space, metrics, {"seconds": "minimize", "peak_memory_bytes": "minimize"}, charts)
    trials = []
    for plan, cost in (("slice", 1), ("distribute", 1.5)):
        for chunks in range(1, 7):
            figures = {"seconds": cost * chunks, "peak_memory_bytes": 6e9 / chunks}
            trials.append(trial(len(trials), {"chunks": chunks, "plan": plan}, figures, 0, scores=[*figures.values()]))
    details = {
        "plan": [{"part": "compute", "predicted": 0.8, "measured": 0.9}, {"part": "exchange", "predicted": 0.2}],
        "rounds": [{"round": n, "energy": -76.24 + 0.2 / 3**n} for n in range(1, 6)],
        "steps": [{"step": 1, "kind": "local", "flops": 2**60 + 1}, {"step": 2, "kind": ["a", "b"], "flops": math.nan}],
    }
    finalists = [Finalist(t.parameters, t.metrics, "front" if t.number else "winner") for t in trials[:3]]
    return StudyResults(record, trials, [winner(record, trials[0], finalists=finalists, details=details)], [])


def markup():
    """Markup and formulas wherever a user's text can go."""
    script, link, formula, comment = MARKUP
    charts = [
        Chart("curve", script, formula, [link], unit=comment),
        Chart("bars", link, formula, [script, link], source="rows", marks=[Mark(link, 0, 1)]),
    ]
    space = {formula: Choice([*MARKUP, "-1+2"])}
    record = study(script, space, {link: RATE}, {link: "maximize"}, charts, {script: comment}, device=link)
    trials = [trial(n, {formula: text}, {link: n - 1.5}, -n, proposer=text) for n, text in enumerate(MARKUP)]
    trials.append(failed(4, {formula: "-1+2"}, "error", formula + " stray \udcff byte", script))
    details = {"rows": [{formula: text, script: 1, link: 2} for text in MARKUP]}
    return StudyResults(record, trials, [winner(record, trials[3], MARKUP, details=details)], [])


def without_winner(kind):
    whole = batches()
    trials = {
        "empty": [],
        "running": [TrialRecord(0, "running", {"batch_size": 16}, "default", START)],
        "unfinished": whole.trials[:4],
        "unmet": [replace(each, violation=9.0 - each.number) for each in whole.trials[:4]],
        "failed": [failed(n, {"batch_size": 16 << n}, "crash", f"rank {n} died", "Bus error") for n in range(5)],
    }[kind]
    return StudyResults(replace(whole.study, require=["peak_memory_bytes < 1e6"]), trials, [], [])
