"""The relay workload."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from runners.hardware import Hardware
from runners.meters import Meter, team_metrics
from runners.rank import Rank
from search_spaces.parameters import Config
from workloads.contract import Answer, Description, Effort, Inputs, Sample, Workload, fingerprint
from workloads.relay import EFFORT_KEYS, KERNEL_VERSION
from workloads.relay.audit import AUDIT_SHOTS, audit_cpu, audit_gpu, audit_gpu_sampling, with_extra_errors
from workloads.relay.description import ITERATION_QUANTILES, describe, snippet
from workloads.relay.engines.choice import EngineChoice, runs_triton
from workloads.relay.engines.interface import Engine, Shard
from workloads.relay.engines.outside import OutsideEngine
from workloads.relay.experiment.batch_memory import check_room
from workloads.relay.experiment.first_pass import FirstPassCache
from workloads.relay.experiment.memory_experiment import Experiment, RankCounts, StopLimits, digest
from workloads.relay.experiment.shards import claim_shards, shard_shots
from workloads.relay.experiment.timing import FILLS, speed_metrics, timing_shots
from workloads.relay.problem import ProblemTable, load_problem
from workloads.support.device_memory import nominal_bytes
from workloads.support.metrics import quantile
from workloads.support.sizes import ceil_div
from workloads.support.user_input import parse_table

# Failures are seen a shard at a time, so a measurement on a CPU that may give up is cut into small shards.
_SMALL_SHARD_SHOTS, _MOST_SMALL_SHARDS = 64, 64


class RelayWorkload(Workload):
    """Relay-BP decoding of a quantum memory experiment."""

    kernel_version = KERNEL_VERSION
    effort_keys = EFFORT_KEYS
    example: ClassVar[Mapping[str, Any]] = {"code": "bb72", "noise": 0.003, "detectors": "basis", "shots": 2048}

    def __init__(self, problem: Mapping[str, Any], folder: Path) -> None:
        super().__init__(problem, folder)
        table = parse_table(ProblemTable, problem, "[problem]")
        self._problem, self._shots = load_problem(table, folder), table.shots
        self._snippet = snippet(table, folder)
        self.fingerprint = fingerprint(str(self._problem.source), table.detectors, self._problem.rounds, table.shots)
        self.content_hash = self._problem.model.content_hash()
        if table.detectors == "basis" and not self._problem.exact:  # which heralds are kept is no part of the text
            self.fingerprint = fingerprint(self.fingerprint, self._problem.model.num_detectors)
        self._first_passes = FirstPassCache()
        self._audited_precisions: set[str] = set()
        self._ready: tuple[EngineChoice, Engine, set[int]] | None = None  # with the call sizes that are warm

    def describe(self, hardware: Hardware) -> Description:
        return replace(describe(self._problem, self._shots, hardware), snippet=self._snippet)

    def load(self, rank: Rank, prepared: bytes) -> None:
        from workloads.relay.experiment.sampling import shot_source  # which loads Numba

        self._source_at = cache(partial(shot_source, self._problem))  # by amplification
        self._source = self._source_at(1.0)
        if rank.device.kind == "cpu":  # a GPU's kernel is compiled for each trial's launch settings
            self._audit(rank, EngineChoice.of({}, self.folder))

    def measure(self, rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample:
        choice = EngineChoice.of(config, self.folder)
        settings, on_gpu = choice.settings, rank.device.kind == "gpu"
        if effort.seconds:
            return self._estimate(rank, choice, inputs, effort.seconds)
        shots, size = effort.units or self._shots, shard_shots(choice, on_gpu)
        if effort.give_up and not on_gpu:
            size = min(size, max(_SMALL_SHARD_SHOTS, shots // _MOST_SMALL_SHARDS))
        # An effort that names no shots asks for a timing, which may decode extra shots. Those are never counted.
        is_timing = effort.units is None and not effort.stated
        is_steady = is_timing and on_gpu and choice.is_ours
        decoded = timing_shots(shots, choice, rank.size) if is_timing and not is_steady else shots
        shard = size if is_timing else min(size, shots)  # a winner's shards will be whole
        check_room(choice, self._problem.model, on_gpu, shard, nominal_bytes(rank.device), corrections=False)
        engine = self._engine(rank, choice, {size if decoded >= size else 0, decoded % size} - {0})

        seed = int(fingerprint(inputs.seed, inputs.stream, inputs.part)[:16], 16)
        first_pass = None
        if effort.reuse and choice.is_ours and settings.solutions == 1 and not is_timing:
            key = inputs, choice.name, settings.gamma0, settings.pre_iterations, settings.precision
            first_pass = self._first_passes.record(key, shots)
        limits = StopLimits(
            *(effort.give_up.get(name, np.inf) for name in ("failures", "mean_iterations", "wrong_observables"))
        )
        source, on_device = self._source_at(inputs.amplification), self._samples_on_device(rank, choice)
        experiment = Experiment(rank, engine, source, seed, first_pass, limits, shots, on_device)
        with Meter(rank) as meter:
            shards = claim_shards(rank, decoded, size, shrink=choice.is_ours)
            team = experiment.run_steadily(shards, size) if is_steady else experiment.run(shards)
        timings = team_metrics(rank, meter)

        sample = self._sample(team, shots, engine, timings)
        if choice.is_ours and not sample.cut_short:  # other decoders draw γ from a running generator
            sample = replace(sample, answer=Answer(digest(team)))
        filling = FILLS * rank.size * settings.batch_size
        if effort.stated and shots < filling:
            warning = (
                f"{shots:,} shots do not fill {rank.size} × {settings.batch_size:,} (devices × batch_size) {FILLS} "
                f"times, so the throughput is too low; use shots = {filling} or more, or a smaller batch_size"
            )
            if on_gpu and choice.is_ours:
                warning += ". The steady rate needs more still: a study reports how many, as saturating_shots"
            sample = replace(sample, warnings=[*sample.warnings, warning])
        return sample

    def _estimate(self, rank: Rank, choice: EngineChoice, inputs: Inputs, seconds: float) -> Sample:
        from workloads.relay.estimation.estimator import estimate_rate  # which the controller never needs
        from workloads.relay.estimation.fault_decoder import FaultDecoder

        fault_decoder = FaultDecoder(self._engine(rank, choice, set()), shard_shots(choice, rank.device.kind == "gpu"))
        found = estimate_rate(rank, fault_decoder, self._problem, seconds, inputs.entropy, "auto")
        metrics = {"failure_rate_estimate": found.rate, "failure_rate_low": found.low, "failure_rate_high": found.high}
        details = asdict(found) | {"replicates_agree": found.replicates_agree, "sentences": found.evidence}
        return Sample(metrics, found.shots, details=details)

    def _samples_on_device(self, rank: Rank, choice: EngineChoice) -> bool:
        """Returns whether the GPU samples the shots. Only Stim can sample a circuit that has no exact model."""
        return (
            choice.settings.gpu_sampling and runs_triton(choice.name, rank.device.kind == "gpu") and self._problem.exact
        )

    def _engine(self, rank: Rank, choice: EngineChoice, shard_sizes: set[int]) -> Engine:
        """Returns a checked and warm engine. The last one is kept, since an outside one may be slow to make.

        An outside engine may compile or tune itself for each size of call, as Pêlagos does, so it is warmed up on each.
        """
        if self._ready is None or self._ready[0] != choice:
            self._ready = None  # its device memory goes first
            if choice.is_ours:
                self._audit(rank, choice)
            self._ready = choice, choice.make(self._problem.model, rank.torch_device), set()
        _, engine, warm_sizes = self._ready
        for size in sorted(({1} if choice.is_ours else shard_sizes) - warm_sizes):
            syndromes = np.zeros((size, ceil_div(self._problem.model.num_detectors, 8)), np.uint8)
            if rank.device.kind == "gpu" and not choice.is_ours:  # empty shots would reach no leg's kernels
                syndromes = self._source.sample(0, np.arange(size)).syndromes
            list(engine.decode([Shard(0, syndromes)]))
            warm_sizes.add(size)
        return engine

    def _audit(self, rank: Rank, choice: EngineChoice) -> None:
        """Checks one of our engines before it is timed, which also compiles it."""
        model, settings = self._problem.model, choice.settings
        syndromes = with_extra_errors(model, self._source.sample(0, np.arange(AUDIT_SHOTS)).syndromes)
        if settings.precision not in self._audited_precisions:
            audit_cpu(model, settings.precision, syndromes)
            self._audited_precisions.add(settings.precision)
        if runs_triton(choice.name, rank.device.kind == "gpu"):
            audit_gpu(model, settings, rank.torch_device, syndromes)
        if self._samples_on_device(rank, choice):
            audit_gpu_sampling(model, settings, rank.torch_device, self._source)

    def _sample(self, team: list[RankCounts], wanted: int, engine: Engine, timings: Mapping[str, float]) -> Sample:
        def total(name: str) -> int:
            return sum(getattr(counts, name) for counts in team)

        shots, cut_short = max(total("shots"), 1), total("answered") < wanted
        failed = sorted(shot for counts in team for shot in counts.failed)
        unconverged = sorted(shot for counts in team for shot in counts.unconverged)
        wrong = sorted(shot for counts in team for shot in counts.wrong_observables)
        events = {"failures": failed, "wrong_observables": wrong, "unconverged": unconverged}
        reported = engine.reported if isinstance(engine, OutsideEngine) else {"iterations", "legs"}
        metrics: dict[str, float] = {"shots": shots, **{name: len(listed) for name, listed in events.items()}}
        histograms: dict[str, Any] = {}
        if "iterations" in reported:
            run = total("iterations") if cut_short else total("answered_iterations") - total("cached_iterations")
            metrics["mean_iterations"] = (run + total("cached_iterations")) / shots
            metrics["edge_updates"] = run * engine.model.num_edges
            # After an early stop, an unanswered shot counts as 0, so that each quantile is the least it can come to.
            histogram = sum((counts.histogram for counts in team), Counter({0: shots - total("answered")}))
            metrics |= {name: quantile(histogram.items(), share) for name, share in ITERATION_QUANTILES.items()}
            histograms["iterations"] = histogram
        if "legs" in reported:
            metrics |= {"mean_legs": total("legs") / shots, "first_pass_failures": total("first_pass_failures")}
        if not cut_short and not total("cached_iterations"):
            metrics |= speed_metrics(team, timings, engine.model.num_edges if "iterations" in reported else None)
        return Sample(
            metrics, shots, events, warnings=self._problem.warnings, cut_short=cut_short, histograms=histograms
        )
