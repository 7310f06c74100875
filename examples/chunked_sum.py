"""A Workload of your own: a sum of squares, in chunks that the devices share. chunked_sum.toml tunes it."""

import math
import time

import numpy as np

from autotune import BadInput, Chart, Description, Integer, Knob, Metric, PowerOfTwo, Sample, Workload, WrongAnswer


class ChunkedSum(Workload):
    """The sum of squares of `count` seeded numbers."""

    example = {"count": 100_000}  # noqa: RUF012 (what `check_workload` measures)

    def __init__(self, problem, folder):
        super().__init__(problem, folder)
        self.count = problem.get("count")
        if not isinstance(self.count, int) or self.count < 1:
            raise BadInput("[problem] count must be a whole number from 1")

    def describe(self, hardware):
        return Description(
            knobs={
                "chunk": Knob(1024, PowerOfTwo(1024, 2**20), searched=True, help="numbers in one shard"),
                "devices": Knob(1, Integer(1, len(hardware.devices)), searched=True),
            },
            metrics={"numbers_per_second": Metric("timing", "higher"), "total": Metric("exact")},
            objective="numbers_per_second",
            charts=[Chart("curve", "Throughput against chunk", "chunk", ["numbers_per_second"], log_x=True)],
        )

    def measure(self, rank, config, inputs, effort):
        numbers = np.random.default_rng(inputs.entropy).random(self.count)
        chunk, partial_sum = config["chunk"], 0.0
        rank.gather(None)  # a barrier, so that all ranks start together
        began = time.perf_counter()
        while (start := rank.claim() * chunk) < self.count:  # each claim is the next chunk that no rank has taken
            partial_sum += np.square(numbers[start : start + chunk]).sum()
        total = sum(rank.gather(partial_sum))
        seconds = time.perf_counter() - began
        if not math.isclose(total, numbers @ numbers, rel_tol=1e-9):
            raise WrongAnswer(f"the sum is {total}, and should be {numbers @ numbers}")
        return Sample({"numbers_per_second": self.count / seconds, "total": total})
