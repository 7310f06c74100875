"""Workloads whose truth is known. Studies name them as "toys:Bowl", with this file beside them."""

import math
import os
import random
import signal
import time
from dataclasses import replace

from autotune import (
    Answer,
    BadInput,
    Chart,
    Choice,
    Description,
    Guard,
    Infeasible,
    Integer,
    Knob,
    Metric,
    PowerOfTwo,
    Sample,
    Workload,
    WrongAnswer,
)


def cost(x, y):
    return 1 + (x - 6) ** 2 + (y - 2) ** 2


def _raise(error):
    raise error


FAULTS = {
    "raise": lambda: _raise(ValueError("the kernel broke")),
    "segfault": lambda: os.kill(os.getpid(), signal.SIGSEGV),
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hang": lambda: time.sleep(600),
    "memory": lambda: _raise(MemoryError("no room")),
    "infeasible": lambda: _raise(Infeasible("too wide")),
    "wrong": lambda: _raise(WrongAnswer("off by one")),
}


class Bowl(Workload):
    """An exact `cost`, least at (6, 2), and `seconds` in proportion to it, with noise. `memory` falls with x."""

    example = {}  # noqa: RUF012

    def describe(self, hardware):
        return Description(
            knobs={
                "x": Knob(0, Integer(0, 9), Integer(0, 10**6), searched=True),
                "y": Knob(0, Integer(0, 3), Integer(0, 10**6), searched=True),
                "devices": Knob(1, Integer(1, 2)),
            },
            metrics={name: Metric("exact") for name in ("cost", "memory")} | {"seconds": Metric("timing")},
            objective="cost",
        )

    def prepare(self, rank):
        self._log("prepare")
        return b"kept"

    def load(self, rank, prepared):
        assert prepared == b"kept"

    def measure(self, rank, config, inputs, effort):
        x, y = config["x"], config.get("y", 0)
        self._log(f"{x} {y} {inputs.stream} {os.getpid()}")
        faults = self.problem.get("faults", {})
        if fault := faults.get(str(x), faults.get("all")):
            print(f"about to {fault}", flush=True)
            FAULTS[fault]()
        time.sleep(self.problem.get("sleep", 0))
        noise = math.exp(random.Random(f"{config}{inputs}").gauss(0, self.problem.get("noise", 0.02)))
        return Sample({"cost": cost(x, y), "seconds": cost(x, y) * noise, "memory": 10 - x})

    def _log(self, line):
        with open(self.folder / "calls.log", "a") as log:
            print(line, file=log)


def throughput(batch_size, devices, precision="single"):
    return 1000 * devices**0.8 * batch_size / (batch_size + 64) / (6 if precision == "double" else 1)


class Pipeline(Workload):
    """A noisy `throughput` with a curve and a speed-up. A batch larger than `fits` runs out of memory."""

    example = {}  # noqa: RUF012

    def describe(self, hardware):
        return Description(
            knobs={
                "batch_size": Knob(64, PowerOfTwo(16, 4096), searched=True),
                "devices": Knob(1, Integer(1, len(hardware.devices)), searched=True),
                "precision": Knob("single", Choice(["single", "double"])),
            },
            metrics={"per_second": Metric("timing", "higher"), "memory": Metric("exact")},
            objective="per_second",
            charts=[Chart("curve", "Throughput", "batch_size", ["per_second"], log_x=True)],
        )

    def load(self, rank, prepared):
        time.sleep(self.problem.get("sleep", 0))

    def measure(self, rank, config, inputs, effort):
        time.sleep(self.problem.get("sleep", 0))
        if config["batch_size"] > self.problem.get("fits", math.inf):
            raise MemoryError("no room")
        noise = math.exp(random.Random(f"{sorted(config.items())}{inputs}").gauss(0, 0.003))
        return Sample({"per_second": throughput(**config) * noise, "memory": config["batch_size"] / config["devices"]})


class Coin(Workload):
    """Candidate k fails a shot with probability `rates[k]`: on the same shots, unless `independent`."""

    example = {"rates": [0.1, 0.2]}  # noqa: RUF012

    def describe(self, hardware):
        return Description(
            knobs={"k": Knob(0, Integer(0, len(self.problem["rates"]) - 1), searched=True)},
            metrics={
                "shots": Metric("exact", pool="sum"),
                "failures": Metric("count", out_of="shots", tie_breaker="effort", rate="failure_rate", rounds=4),
                "effort": Metric("exact"),
                "seconds": Metric("timing"),
            },
            objective="failures",
            units=self.problem.get("shots", 2048),
        )

    def measure(self, rank, config, inputs, effort):
        import numpy as np

        k, problem = config["k"], self.problem
        shots = effort.units or problem.get("shots", 2048)
        draws = np.random.default_rng([inputs.entropy, k * problem.get("independent", False)]).random(shots)
        failed = np.flatnonzero(draws < problem["rates"][k])
        if inputs.stream.startswith("certificate"):
            time.sleep(problem.get("certificate_sleep", 0))
        time.sleep(problem.get("sleep", 0))
        tie = problem["efforts"][k] if "efforts" in problem else 1 + 100 * problem["rates"][k]
        metrics = {"shots": shots, "failures": len(failed), "effort": tie, "seconds": 1 + k}
        return Sample(metrics, shots, {} if problem.get("unlisted") else {"failures": failed})


class Noisy(Workload):
    """At m times the noise, candidate k fails a shot with probability Σ c · mᵈ, over the terms (c, d) of `laws[k]`.

    Its `effort` grows with the noise. Candidates fail on independent shots, which is the hardest case for a comparison.
    """

    example = {"laws": [[[1e-3, 2]], [[1e-4, 2]]]}  # noqa: RUF012

    def describe(self, hardware):
        return Description(
            knobs={"k": Knob(0, Integer(0, len(self.problem["laws"]) - 1), searched=True)},
            metrics={
                "shots": Metric("exact", pool="sum"),
                "failures": Metric("count", out_of="shots", rate="failure_rate", amplified_by="noise"),
                "effort": Metric("exact"),
            },
            objective="failures",
            units=self.problem.get("shots", 4096),
        )

    def measure(self, rank, config, inputs, effort):
        import numpy as np

        k, multiple, shots = config["k"], inputs.amplification, effort.units or 4096
        rate = min(1, sum(factor * multiple**power for factor, power in self.problem["laws"][k]))
        random = np.random.default_rng([inputs.entropy, k])
        failed = random.choice(shots, random.binomial(shots, rate), replace=False)
        cost = multiple * (self.problem["efforts"][k] if "efforts" in self.problem else 1)
        return Sample({"shots": shots, "failures": len(failed), "effort": cost}, shots, {"failures": failed})


class Clockwork(Workload):
    """Candidate k truly takes `seconds[k]`. Each sample has `noise`, and with chance `stalls` takes three times that.

    The sample of the search numbered `hiccup[1]` of candidate `hiccup[0]` takes twice as long.
    """

    example = {"seconds": [2, 1]}  # noqa: RUF012

    def describe(self, hardware):
        return Description(
            knobs={"k": Knob(0, Integer(0, len(self.problem["seconds"]) - 1), searched=True)},
            metrics={name: Metric("timing") for name in ("seconds", "latency", "peak_memory_bytes")},
            objective="seconds",
        )

    def measure(self, rank, config, inputs, effort):
        k, problem, rng = config["k"], self.problem, random.Random(f"{config}{inputs}")
        seconds = problem["seconds"][k] * math.exp(rng.gauss(0, problem.get("noise", 0.01)))
        if rng.random() < problem.get("stalls", 0):
            seconds *= 3
        if inputs.stream == "search" and problem.get("hiccup") == [k, inputs.part]:
            seconds *= 2
        latency = problem["latencies"][k] * rng.gauss(1, 0.05) if "latencies" in problem else 1
        memory = problem["memory"][k] if "memory" in problem else 1
        return Sample({"seconds": seconds, "latency": latency, "peak_memory_bytes": memory})


class Shortcut(Workload):
    """More `skip` is faster, and changes the answer: its `error` is `errors[skip]`, also a rate of failures.

    A larger `batch` is faster too, and must not change the answer. That of `broken_batch` does, by `drift`.
    """

    example = {"errors": [0.01, 0.01, 0.5]}  # noqa: RUF012

    def describe(self, hardware):
        guarded = self.problem.get("guarded", "failures")
        return Description(
            knobs={
                "batch": Knob(1, Integer(1, 4), searched=True),
                "skip": Knob(0, Integer(0, len(self.problem["errors"]) - 1), searched=True, changes_answer=True),
            },
            metrics={
                "shots": Metric("exact", pool="sum"),
                "failures": Metric("count", out_of="shots", rate="failure_rate"),
                "error": Metric("exact"),
                "work": Metric("exact"),
                "seconds": Metric("timing"),
            },
            objective="seconds",
            guard=Guard(guarded, "the default's quality", self.problem.get("margin", 0), self.problem.get("enough")),
        )

    def measure(self, rank, config, inputs, effort):
        import numpy as np

        problem, shots = self.problem, effort.units or 1024
        error = problem["errors"][config["skip"]]
        draws = np.random.default_rng(inputs.entropy).random(shots)
        failed, work = np.flatnonzero(draws < error), 1 / (config["batch"] * (1 + config["skip"]))
        seconds = work * math.exp(random.Random(f"{config}{inputs}").gauss(0, 0.01))
        drift = problem.get("drift", 1) if config["batch"] == problem.get("broken_batch") else 0
        answer = Answer(values=[draws.sum() * (1 + error) * (1 + drift)], tolerance=1e-6)
        metrics = {"shots": shots, "failures": len(failed), "error": error, "work": work, "seconds": seconds}
        return Sample(metrics, shots, {"failures": failed}, answer=answer)


class Tiled(Workload):
    """The best `tile` is the problem's `size`. Each doubling away from it adds `weight` to an exact `cost` of `scale`.

    `seconds` is the cost with noise, and `memory` is tile times size. The size `broken` always fails.
    """

    example = {"size": 8}  # noqa: RUF012
    effort_keys = ("repeats",)

    def __init__(self, problem, folder):
        super().__init__(problem, folder)
        if unknown := problem.keys() - {"size", "file", "broken", "infeasible", "sleep", "repeats", "weights", "scale"}:
            raise BadInput(f"[problem] has no key {min(unknown)!r}")
        self._size = int((folder / problem["file"]).read_text()) if "file" in problem else problem["size"]
        if self._size < 1:
            raise BadInput("[problem] size must be positive")
        self.fingerprint = repr((self._size, sorted(item for item in problem.items() if item[0] != "file")))

    def describe(self, hardware):
        return Description(
            knobs={"tile": Knob(1, PowerOfTwo(1, 256), searched=True), "unroll": Knob(1, Integer(1, 9))},
            metrics={"cost": Metric("exact"), "memory": Metric("exact"), "seconds": Metric("timing")},
            objective="cost",
        )

    def measure(self, rank, config, inputs, effort):
        size, tile, problem = self._size, config["tile"], self.problem
        with open(self.folder / "calls.log", "a") as log:
            print(size, tile, inputs.stream, os.getpid(), file=log)
        if size == problem.get("broken"):
            FAULTS["infeasible" if problem.get("infeasible") else "raise"]()
        time.sleep(problem.get("sleep", 0))
        weight = problem.get("weights", {}).get(str(size), 1)
        cost = problem.get("scale", size) * (1 + weight * abs(math.log2(tile / size))) * config["unroll"]
        noise = math.exp(random.Random(f"{size}{config}{inputs}").gauss(0, 0.01))
        return Sample({"cost": cost, "seconds": cost * noise, "memory": tile * size})


class Threshold(Coin):
    """A memory of some `distance`, with as many rounds, whose failures grow with `noise`. Candidate 1 has half."""

    example = {"distance": 3, "noise": 0.01}  # noqa: RUF012

    def __init__(self, problem, folder):
        rate = 0.3 * (problem["noise"] / 0.1) ** ((problem["distance"] + 1) / 3)
        super().__init__({**problem, "rates": [rate, rate / 2]}, folder)

    def describe(self, hardware):
        description = super().describe(hardware)
        failures = replace(description.metrics["failures"], rounds=self.problem["distance"])
        return replace(description, metrics={**description.metrics, "failures": failures})
