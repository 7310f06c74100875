"""The relay workload."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from runners.hardware import Hardware
from runners.meters import Meter, team_metrics
from runners.rank import Rank
from search_spaces.parameters import Config
from workloads.contract import Answer, Description, Effort, Inputs, Sample, Workload, fingerprint
from workloads.relay import EFFORT_KEYS, KERNEL_VERSION
from workloads.relay.audit import AUDIT_SHOTS, audit_cpu, audit_gpu, with_extra_errors
from workloads.relay.bits import ceil_div
from workloads.relay.description import FILLS, describe, snippet, timing_shots
from workloads.relay.engines.choice import EngineChoice
from workloads.relay.engines.interface import Engine, Shard
from workloads.relay.engines.outside import OutsideEngine
from workloads.relay.experiment.batch_memory import check_room
from workloads.relay.experiment.first_pass import FirstPassCache
from workloads.relay.experiment.memory_experiment import Experiment, RankCounts, StopLimits, digest
from workloads.relay.experiment.shards import claim_shards, shard_shots
from workloads.relay.problem import ProblemTable, load_problem
from workloads.support.device_memory import nominal_bytes
from workloads.support.user_input import parse_table

_WATCHED_SHARD = 64  # failures are seen a shard at a time, so shards are small on a CPU that may give up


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
        self._ready: tuple[EngineChoice, Engine] | None = None

    def describe(self, hardware: Hardware) -> Description:
        return replace(describe(self._problem, self._shots, hardware), snippet=self._snippet)

    def load(self, rank: Rank, prepared: bytes) -> None:
        from workloads.relay.experiment.sampling import shot_source  # which loads Numba

        self._source = shot_source(self._problem)
        if rank.device.kind == "cpu":  # a GPU's kernel is compiled for each trial's launch settings
            self._audit(rank, EngineChoice.of({}, self.folder))

    def measure(self, rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample:
        choice = EngineChoice.of(config, self.folder)
        settings, on_gpu = choice.settings, rank.device.kind == "gpu"
        filling = timing_shots(0, {"batch_size": settings.batch_size, "devices": rank.size})
        shots = effort.units or (self._shots if effort.stated else max(self._shots, filling))
        size = shard_shots(choice, on_gpu)
        if effort.give_up and not on_gpu:
            size = min(size, _WATCHED_SHARD)
        check_room(choice, self._problem.model, on_gpu, min(size, shots), nominal_bytes(rank.device), corrections=False)
        engine = self._engine(rank, choice)

        seed = int(fingerprint(inputs.seed, inputs.stream, inputs.part)[:16], 16)
        first_pass = None
        if effort.reuse and choice.is_ours and settings.solutions == 1:
            key = inputs, choice.name, settings.gamma0, settings.pre_iterations, settings.precision
            first_pass = self._first_passes.record(key, shots)
        limits = StopLimits(effort.give_up.get("failures", np.inf), effort.give_up.get("mean_iterations", np.inf))
        # A timing takes more shots for a larger batch, so its answer covers only those that every timing has.
        experiment = Experiment(rank, engine, self._source, seed, first_pass, limits, effort.units or self._shots)
        with Meter(rank) as meter:
            team = experiment.run(claim_shards(rank, shots, size))
        timings = team_metrics(rank, meter)

        sample = self._sample(team, shots, engine, timings)
        if choice.is_ours and not sample.cut_short:  # other decoders draw γ from a running generator
            sample = replace(sample, answer=Answer(digest(team)))
        if effort.stated and shots < filling:
            warning = (
                f"{shots:,} shots do not fill {rank.size} × {settings.batch_size:,} (devices × batch_size) {FILLS} "
                f"times, so the throughput is too low; use shots = {filling} or more, or a smaller batch_size"
            )
            sample = replace(sample, warnings=[*sample.warnings, warning])
        return sample

    def _engine(self, rank: Rank, choice: EngineChoice) -> Engine:
        """A checked and warm engine. The last one is kept, since an outside one may be slow to make."""
        if self._ready is None or self._ready[0] != choice:
            self._ready = None  # its device memory goes first
            if choice.is_ours:
                self._audit(rank, choice)
            model = self._problem.model
            engine = choice.make(model, rank.torch_device)
            list(engine.decode([Shard(0, np.zeros((1, ceil_div(model.num_detectors, 8)), np.uint8))]))
            self._ready = choice, engine
        return self._ready[1]

    def _audit(self, rank: Rank, choice: EngineChoice) -> None:
        """Checks one of our engines before it is timed, which also compiles it."""
        model, settings = self._problem.model, choice.settings
        syndromes = with_extra_errors(model, self._source.sample(0, np.arange(AUDIT_SHOTS)).syndromes)
        if settings.precision not in self._audited_precisions:
            audit_cpu(model, settings.precision, syndromes)
            self._audited_precisions.add(settings.precision)
        if rank.device.kind == "gpu" or choice.name == "triton":
            audit_gpu(model, settings, rank.torch_device, syndromes)

    def _sample(self, team: list[RankCounts], wanted: int, engine: Engine, timings: Mapping[str, float]) -> Sample:
        def total(name: str) -> int:
            return sum(getattr(counts, name) for counts in team)

        shots, cut_short = max(total("shots"), 1), total("answered") < wanted
        failed = sorted(shot for counts in team for shot in counts.failed)
        unconverged = sorted(shot for counts in team for shot in counts.unconverged)
        reported = engine.reported if isinstance(engine, OutsideEngine) else {"iterations", "legs"}
        metrics: dict[str, float] = {"shots": shots, "failures": len(failed), "unconverged": len(unconverged)}
        if "iterations" in reported:
            metrics["mean_iterations"] = (total("iterations") + total("cached_iterations")) / shots
            metrics["edge_updates"] = total("iterations") * engine.model.num_edges
        if "legs" in reported:
            metrics |= {"mean_legs": total("legs") / shots, "first_pass_failures": total("first_pass_failures")}
        if not cut_short and not total("cached_iterations"):
            decoding = max(counts.decode_seconds for counts in team)
            metrics |= {**timings, "shots_per_second": shots / timings["seconds"]}
            metrics["decode_shots_per_second"] = shots / decoding
            if "edge_updates" in metrics:
                metrics["edge_updates_per_second"] = metrics["edge_updates"] / decoding
        events = {"failures": failed, "unconverged": unconverged}
        return Sample(metrics, shots, events, warnings=self._problem.warnings, cut_short=cut_short)
