"""Whether the host keeps up with fast GPUs, and what sinter costs. docs/benchmarks/scaling.md gives the method."""

import functools
import statistics
import time
from pathlib import Path

import figures
import numpy as np
from decoding import GENERATED, TWO_GROSS, measure

from autotune import relay
from runners.launch.launcher import Launcher
from runners.rank import single_rank
from workloads.contract import Effort
from workloads.relay.bits import unpack
from workloads.relay.engines.choice import make_engine
from workloads.relay.engines.interface import Engine, Shard
from workloads.relay.engines.shot_queue import SOLUTIONS, TICKET, ShotQueue
from workloads.relay.experiment.memory_experiment import Experiment
from workloads.relay.experiment.sampling import ModelShots
from workloads.relay.experiment.shards import claim_shards
from workloads.relay.problem import ProblemTable, load_problem, read_problem
from workloads.relay.settings import Settings

GPUS = 8
GPU_EDGE_UPDATES_PER_SECOND = 1e11  # assumed: the target for an H100
GPU_ITERATION_SECONDS = 30e-6  # assumed: an iteration of an almost empty batch
SHARD = 1024  # of a batch of 4,096
# The file, its published memory strengths, and the shots of the projected run.
CIRCUITS = [
    ("gross_XZ_p003.stim", {}, 2**16),
    ("two_gross_XZ_p003.stim", TWO_GROSS, 2**16),
    ("gross_X_p003_basis.dem", {}, 2**23),
    ("two_gross_X_p003_basis.dem", TWO_GROSS, 2**21),
]


class InstantEngine(Engine):
    """A device that takes no time, behind the hand-over that the real engines use. It predicts no flips."""

    def decode(self, shards, *, corrections=False, stop=None):
        queue = ShotQueue(self.model, shards, corrections)
        while not queue.exhausted:
            records = np.zeros((len(queue.take(SHARD)), queue.record_words), np.int64)
            records[:, TICKET], records[:, SOLUTIONS] = np.arange(queue.settled, queue.taken), 1
            yield from queue.settle(records)


def host_costs(rank, model, shots):
    """CPU seconds per shot of a study's worker: for everything but decoding, and for sampling alone.

    Nearly every shot fails, so counting costs the most that it can.
    """
    source, engine = ModelShots(model), InstantEngine(model, Settings())
    Experiment(rank.split(1), engine, source, 0).run([slice(0, 64)])
    began = time.process_time()
    Experiment(rank, engine, source, 0).run(claim_shards(rank, shots, SHARD))
    middle = time.process_time()
    for start in range(0, shots // 4, SHARD):
        source.sample(0, np.arange(start, start + SHARD))
    sampled = time.process_time()
    for _ in range(1000):
        rank.claim()
    return (middle - began) / shots, (sampled - middle) / (shots // 4), (time.process_time() - sampled) / 1000 / SHARD


def call_seconds(ranks):
    """A whole measurement with almost nothing to decode: what a call costs however many shots it has."""
    launcher, times = Launcher("local", "cpu"), []
    problem = {"code": "surface", "distance": 3, "noise": 1e-6}
    measure(single_rank("cpu"), problem, {}, Effort(units=1))  # compiles once for all
    with launcher.team(launcher.take(ranks)) as team:
        for _ in range(21):
            began = time.perf_counter()
            team.run(measure, problem, {}, Effort(units=16 * ranks))
            times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def caller_seconds(problem, syndromes, **form):
    """The caller's CPU seconds per shot in `Decoder.decode` on two devices, freeing the result included."""
    with relay.Decoder(problem.source, device="cpu", devices=2, pre_iterations=1, legs=0) as decoder:
        decoder.decode(syndromes[:64], **form)
        began = time.process_time()
        decoder.decode(syndromes, **form)
        return (time.process_time() - began) / len(syndromes)


@functools.cache
def costs(options):
    launcher, rows = Launcher("local", "cpu"), []
    fixed = call_seconds(2 if options.quick else GPUS)
    with launcher.team(launcher.take(2)) as team:
        for name, strengths, run_shots in CIRCUITS[2:3] if options.quick else CIRCUITS:
            problem = read_problem(options.data / "qec" / name)
            model, shots = problem.model, 2**14 if options.quick else 2**16
            syndromes = ModelShots(model).sample(1, np.arange(min(2**15, 2**31 // model.num_edges))).syndromes
            # Few legs, so too few iterations: the device looks faster than it is, and the host's share larger.
            engine = make_engine("numba", model, Settings(legs=2, **strengths))
            (decoded,) = engine.decode([Shard(0, syndromes[: max(64, len(syndromes) // 32)])])
            team.start()
            began = time.process_time()
            workers, sampling, claims = zip(*team.run(host_costs, model, shots), strict=True)
            controller = (time.process_time() - began) / shots
            rows.append(
                {
                    "name": name,
                    "run_shots": run_shots,
                    "iterations": float(decoded.iterations.mean()),
                    "device": decoded.iterations.mean() * model.num_edges / GPU_EDGE_UPDATES_PER_SECOND,
                    "worker": sum(workers),
                    "sampling": statistics.mean(sampling),
                    "fixed": fixed,
                    "study": controller + statistics.mean(claims),
                    "library": caller_seconds(problem, unpack(syndromes, model.num_detectors), corrections=True),
                    "packed": caller_seconds(problem, syndromes, corrections=True, bit_packed=True),
                }
            )
    return rows


def host(options):
    """Host time per shot, measured on this machine's CPU"""
    return [
        {
            "problem": row["name"],
            "worker µs": 1e6 * row["worker"],
            "sampling alone µs": 1e6 * row["sampling"],
            "serial µs, study": 1e6 * row["study"],
            "serial µs, Decoder": 1e6 * row["library"],
            "serial µs, Decoder, packed": 1e6 * row["packed"],
            "ms a call": 1e3 * row["fixed"],
        }
        for row in costs(options)
    ]


def projection(options):
    """A projection to 8 GPUs of 100 G edge updates/s each: no GPU was run"""
    defaults = Settings()
    tail = (defaults.pre_iterations + defaults.legs * defaults.leg_iterations) * GPU_ITERATION_SECONDS

    def speedup(row, serial):
        # A worker's host time overlaps with its device's; were it added, the speed-up would be higher.
        alone = row["run_shots"] * max(row["device"], row["worker"])
        return (alone + tail) / (alone / GPUS + tail + row["fixed"] + row["run_shots"] * row[serial])

    return [
        {
            "problem": row["name"],
            "shots": row["run_shots"],
            "iterations": row["iterations"],
            "GPU µs a shot": 1e6 * row["device"],
            "projected speed-up, study": speedup(row, "study"),
            "projected speed-up, Decoder": speedup(row, "library"),
            "projected speed-up, Decoder, packed": speedup(row, "packed"),
        }
        for row in costs(options)
    ]


def sinter_rate(options):
    """Shots per second in sinter's workers, beside `autotune measure` on as many devices"""
    try:
        import sinter
    except ImportError:
        return [{"through": "sinter is not installed"}]
    launcher = Launcher("local", options.device)
    workers = min(2, len(launcher.hardware().devices))
    shots = workers * (2**11 if options.quick else 2**15 if options.device == "cpu" else 2**20)
    config = {"batch_size": 256 if options.device == "cpu" else 8192}
    source = GENERATED["gross"] if options.for_gpu else {"circuit": str(options.data / "qec" / "gross_X_p003.stim")}
    problem = source | {"detectors": "basis", "shots": shots}
    with launcher.team(launcher.take(workers)) as team:
        measured = team.run(measure, problem, config, Effort(stated=True))[0].metrics["shots_per_second"]
    began = time.perf_counter()
    (stats,) = sinter.collect(
        num_workers=workers,
        tasks=[sinter.Task(circuit=load_problem(ProblemTable(**source), Path()).source)],
        decoders=["relay"],
        custom_decoders={"relay": relay.SinterSampler(config, detectors="basis", device=options.device)},
        max_shots=shots,
    )
    wall = time.perf_counter() - began
    rates = {
        "measure": measured,
        "SinterSampler": workers * stats.shots / stats.seconds,
        "SinterSampler, with sinter's start-up": stats.shots / wall,
    }
    return [
        {"through": name, "devices": workers, "shots": shots, "shots/s": rate, "of measure": rate / measured}
        for name, rate in rates.items()
    ]


if __name__ == "__main__":
    figures.main("scaling", cpu=[host, projection, sinter_rate], gpu=[sinter_rate])
