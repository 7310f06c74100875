"""The adapter's account of what can be tuned, and of what comes back."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from runners.hardware import Hardware
from search_spaces.parameters import Choice, Config, PowerOfTwo
from workloads.contract import Chart, Description, Guard, Knob, Mark, Metric
from workloads.relay.engines.choice import check_engine
from workloads.relay.experiment.steady_rate import SATURATION, TURNOVER_ITERATIONS, WINDOW_END
from workloads.relay.experiment.timing import FILLS
from workloads.relay.problem import Problem, ProblemTable
from workloads.relay.settings import ENGINES, Settings, device_bytes, is_factory
from workloads.support.device_memory import nominal_bytes
from workloads.support.metrics import common_metrics
from workloads.support.settings import devices_knob, idle

_CPU_BATCH = 256
# Only for keeping "auto" within a time budget: a shot's iterations, a device's edge updates per second, and the shots
# that a GPU's host can hand over.
_ITERATIONS, _RATES, _HOST_SHOTS_PER_SECOND = 60, {"cpu": 3e9, "gpu": 2.5e11}, 2e6

_PUBLISHED = (
    Mark("published: gross", -0.24, 0.66),
    Mark("published: two-gross", -0.161, 0.815),
    Mark("published: surface", -0.254, 0.985),
)
ITERATION_QUANTILES = {"median_iterations": 0.5, "p99_iterations": 0.99, "p999_iterations": 0.999}
_QUALITY = (
    *(rate + form for rate in ("failure_rate", "wrong_observable_rate") for form in ("", "_upper", "_per_round")),
    *("failure_rate_per_round_upper", "wrong_observable_rate_per_round_upper", "wrong_observables", "unconverged"),
)
_RATES_SHOWN = ("shots_per_second", "decode_shots_per_second")
_CHARTS = (
    Chart("curve", "Throughput against batch size", "batch_size", ("shots_per_second",), unit="shots/s", log_x=True),
    Chart("speedup", "Speed-up against devices, end to end and decode only", "devices", _RATES_SHOWN),
    Chart("plane", "Memory strengths", "gamma_low", ("gamma_high",), color="mean_iterations", marks=_PUBLISHED),
)
_GPU_METRICS = {
    "saturating_shots": Metric("timing", help=f"that a call needs to reach {SATURATION:.0%} of a study's steady rate")
}
_SNIPPET = """\
import autotune

problem = {problem!r}
parameters = {{best}}
with autotune.relay.Decoder(problem, detectors="{detectors}", **parameters) as decoder:
    syndromes = decoder.source.{sample}  # put yours here
    predicted = decoder.decode(syndromes).observables"""


def snippet(table: ProblemTable, folder: Path) -> str:
    """Returns Python that applies a winner to the problem of `table`, whose files are in `folder`.

    It runs from anywhere.
    """
    problem = table.model_dump(exclude={"detectors", "shots"}, exclude_none=True)
    problem |= {key: str(path.resolve()) for key, path in table.paths(folder).items()}
    is_model = "dem" in problem or "checks" in problem
    sample = "compile_sampler().sample(1000)[0]" if is_model else "compile_detector_sampler().sample(1000)"
    return _SNIPPET.format(problem=problem, detectors=table.detectors, sample=sample)


def describe(problem: Problem, shots: int, hardware: Hardware) -> Description:
    """Returns the parameters, metrics and charts of a study of `problem` with this many stated shots."""

    def estimate_seconds(config: Config) -> float:
        kind, device_shots = hardware.device.kind, shots / int(config["devices"])
        iterations = device_shots * _ITERATIONS
        if kind == "cpu":
            return iterations * problem.model.num_edges / _RATES[kind]
        window = WINDOW_END * int(config["batch_size"])
        updates = max(iterations, window * TURNOVER_ITERATIONS) * problem.model.num_edges
        return max(updates / _RATES[kind], max(device_shots, window) / _HOST_SHOTS_PER_SECOND)

    return Description(
        knobs=_knobs(problem, shots, hardware),
        metrics=_metrics(problem) | (_GPU_METRICS if hardware.device.kind == "gpu" else {}),
        objective="shots_per_second",
        constraints={"gamma_low <= gamma_high": "the interval is reversed: swap gamma_low and gamma_high"},
        charts=_CHARTS,
        units=shots,
        takes_extra=lambda pinned: is_factory(pinned.get("engine")),
        estimate_seconds=estimate_seconds,
        guard=Guard("failures", "no more failures than the default", alternatives=_QUALITY),
    )


def _knobs(problem: Problem, shots: int, hardware: Hardware) -> dict[str, Knob]:
    """Returns the declared parameters, fitted to the model and the hardware, with `devices` and `engine`."""
    model, count, on_gpu = problem.model, len(hardware.devices), hardware.device.kind == "gpu"
    knobs = Settings.knobs(hardware)
    if on_gpu:
        for name, knob in knobs.items():
            if knob.when == "engine == 'triton'":
                knobs[name] = replace(knob, when="engine in ['auto', 'triton']")
        sizes, room = PowerOfTwo(1, 2**20).values, nominal_bytes(hardware.device)
        fitting = (n for n in sizes if device_bytes(model, Settings(batch_size=n)) <= room)
        largest = max(fitting, default=1)
        default, batches = min(Settings.batch_size, largest), PowerOfTwo(min(64, largest), largest)
    else:
        # Every size is timed on the same shots, which must fill it several times.
        default, batches = _CPU_BATCH, PowerOfTwo(16, max(_CPU_BATCH, min(2**14, shots // (FILLS * count))))
    if not problem.exact:  # Stim samples the circuit, on the host
        knobs["gpu_sampling"] = idle(replace(knobs["gpu_sampling"], suggested=Choice([False])))
    batch_size = replace(knobs.pop("batch_size"), default=default, suggested=batches)
    engines = f"{', '.join(ENGINES)}, relay-bp or module:factory"
    engine = Knob(
        "auto", Choice(["auto"]), check=partial(check_engine, on_gpu=on_gpu), help=engines, changes_answer=True
    )
    return {"batch_size": batch_size, "devices": devices_knob(hardware), **knobs, "engine": engine}


def _metrics(problem: Problem) -> dict[str, Metric]:
    no_noise = None
    if not problem.model.num_mechanisms:
        no_noise = f"{problem.name} has no noise, so no shot can fail; add noise to it"
    no_failures = no_noise
    if not problem.model.num_observables:
        cure = "give observables, or x_checks and z_checks" if problem.matrices else "add them (OBSERVABLE_INCLUDE)"
        no_failures = f"{problem.name} has no observables, so no logical failure can be seen; {cure}"
    failures = Metric(
        "count",
        unusable=no_failures,
        help="shots with wrong observables, or a correction that does not explain the syndrome",
        out_of="shots",
        tie_breaker="mean_iterations",
        tie_breaker_within=("solutions",),
        floor="first_pass_failures",
        rate="failure_rate",
        rounds=problem.rounds,
        amplified_by="noise",
    )
    return {
        "shots": Metric("exact", "higher", "sum", help="shots measured"),
        "failures": replace(failures, estimable=True),
        "wrong_observables": replace(
            failures, help="shots with wrong observables, converged or not", rate="wrong_observable_rate"
        ),
        "first_pass_failures": Metric(
            "count", unusable=no_failures, out_of="shots", help="failures of the first pass, which no interval removes"
        ),
        "unconverged": Metric(
            "count",
            unusable=no_noise,
            help="shots whose correction does not explain the syndrome",
            out_of="shots",
            tie_breaker="mean_iterations",
            tie_breaker_within=("solutions",),
            amplified_by="noise",
        ),
        "mean_iterations": Metric("exact", help="per shot, over all passes"),
        **{
            name: Metric(
                "exact", help=f"that {100 * share:g}% of the shots keep within", quantile=("iterations", share)
            )
            for name, share in ITERATION_QUANTILES.items()
        },
        "mean_legs": Metric("exact", help="per shot, after the first pass"),
        "edge_updates": Metric("exact", pool="sum", help="edges × iterations really run on those shots"),
        "shots_per_second": Metric("timing", "higher", help="end to end: sampling, decoding and counting"),
        "decode_shots_per_second": Metric("timing", "higher", help="over the busiest device's decoding time alone"),
        "edge_updates_per_second": Metric("timing", "higher", help="over the same time"),
        **common_metrics("end to end", "per device"),
    }
