"""The relay workload on a simulated GPU, whose steady rate is known. The engine's host loop is the real one.

An iteration takes a millisecond up to KNEE slots, and longer in proportion beyond. A shot's iterations are picked by
its syndrome from those of real shots of the bb72 code, which have a long tail.
"""

from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch

from runners.hardware import Device
from runners.rank import SingleRank
from workloads.relay.adapter import RelayWorkload
from workloads.relay.engines.choice import make_engine
from workloads.relay.engines.gpu.schedule import COUNTERS, LOGGED, SPENT
from workloads.relay.engines.interface import Shard
from workloads.relay.engines.shot_queue import ITERATIONS, SOLUTIONS, TICKET
from workloads.relay.experiment.sampling import ModelShots
from workloads.relay.problem import ProblemTable, load_problem
from workloads.relay.settings import RING_BATCHES, Settings

KNEE = 512
GPU = Device("gpu", "a simulated GPU", 10**10)


def iteration_seconds(width):
    return 1e-3 * max(1, width / KNEE)


@cache
def real_iterations():
    model = load_problem(ProblemTable(code="bb72", noise=0.003, detectors="basis"), Path()).model
    shard = Shard(0, ModelShots(model).sample(0, np.arange(1021)).syndromes)
    return next(make_engine("numba", model, Settings(legs=10)).decode([shard])).iterations


class Simulation:
    """The clocks of the host and of the device. It stands in for `Streams`, and makes the other stand-ins."""

    def __init__(self):
        self.host = self.device = 0.0

    def launching(self):
        return nullcontext()

    def mark(self):
        self.device = max(self.device, self.host)
        return self.device

    def wait(self, start, end):
        self.host = max(self.host, end)
        return end - start

    def snapshot(self, counters):
        return torch.from_numpy(counters.copy())

    def push(self, queue, position, syndromes):
        picks = syndromes @ np.arange(1, syndromes.shape[1] + 1) ** 3 % len(real_iterations())
        queue[np.arange(position, position + len(picks)) % len(queue)] = real_iterations()[picks]

    def pull(self, log, position, count):
        return log[np.arange(position, position + count) % len(log)]


class SimulatedBatch:
    def __init__(self, simulation, settings, record_words):
        self.simulation, self.width, self.ring_rows = (
            simulation,
            settings.batch_size,
            RING_BATCHES * settings.batch_size,
        )
        self.queue, self.log = np.zeros(self.ring_rows, int), np.ones((self.ring_rows, record_words), int)
        self.counters = np.zeros(COUNTERS.value, int)
        self.arguments = {"queue": self.queue, "log": self.log, "counters": self.counters}
        self.tickets, self.lengths, self.left = np.zeros((3, 0), int)  # of the live shots
        self.started = self.available = 0

    def release(self, available):
        self.available = available

    def iterate(self, count):
        for _ in range(count):
            self.simulation.device += iteration_seconds(self.width)
            self.counters[SPENT.value] += len(self.left)
            self.left -= 1
            done = self.left == 0
            rows = (self.counters[LOGGED.value] + np.arange(done.sum())) % self.ring_rows
            self.log[rows, TICKET], self.log[rows, ITERATIONS] = self.tickets[done], self.lengths[done]
            self.log[rows, SOLUTIONS] = 1
            self.counters[LOGGED.value] += len(rows)
            new = np.arange(self.started, min(self.available, self.started + self.width - len(done) + len(rows)))
            self.started += len(new)
            lengths = self.queue[new % self.ring_rows]
            pairs = (self.tickets, new), (self.lengths, lengths), (self.left, lengths)
            self.tickets, self.lengths, self.left = (np.concatenate([old[~done], added]) for old, added in pairs)

    def compact(self, width):
        self.width = width


class SimulatedRelay(RelayWorkload):
    def describe(self, hardware):
        return super().describe(replace(hardware, devices=(GPU,)))

    def measure(self, rank, config, inputs, effort):
        simulation = Simulation()
        self._ready = None  # an engine keeps its streams

        class Meter:
            joules, peak_memory_bytes = None, 1000 * config["batch_size"]

            def __enter__(self):
                self.began = simulation.host
                return self

            def __exit__(self, *_):
                self.seconds = simulation.host - self.began

        stand_ins = {
            "adapter.Meter": lambda rank: Meter(),
            "adapter.RelayWorkload._audit": lambda *_: None,
            "engines.gpu.engine.Streams": lambda device: simulation,
            "engines.gpu.engine.Batch": lambda _, settings, __, words, ___: SimulatedBatch(simulation, settings, words),
            "experiment.steady_rate.time": SimpleNamespace(perf_counter=lambda: simulation.host),
        }
        with ExitStack() as stack:
            stack.enter_context(mock.patch("torch.cuda.is_available", lambda: True))
            for name, stand_in in stand_ins.items():
                stack.enter_context(mock.patch(f"workloads.relay.{name}", stand_in))
            return super().measure(SingleRank(GPU), config, inputs, effort)
