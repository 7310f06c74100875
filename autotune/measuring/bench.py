"""A team of workers with the study's workload loaded, and every way in which a measurement on it can fail."""

import logging
import math
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from autotune.errors import StudyFailed
from autotune.measuring import worker
from autotune.measuring.answers import AnswerCheck
from autotune.measuring.failure import Failure, OutOfTime
from autotune.rates import estimate_names
from autotune.records import Cause, SampleRecord, now
from autotune.study.binding import Study
from runners.errors import WorkerFailure
from runners.meters import other_gpu_users
from runners.team import Team
from search_spaces.parameters import Config
from workloads.contract import Answer, Effort, Inputs, Sample
from workloads.errors import BadInput, Infeasible, ProgramFailed, WrongAnswer
from workloads.registry import scrub

LOAD_SECONDS = 900.0  # loading compiles, so a short trial_timeout does not apply to it
_STARTS = 3
_CAUSES: dict[type[Exception], Cause] = {
    Infeasible: "infeasible",
    WrongAnswer: "wrong_answer",
    MemoryError: "out_of_memory",
}
_EXPECTED: tuple[type[Exception], ...] = (*_CAUSES, ProgramFailed, BadInput)

log = logging.getLogger("autotune")


class Bench:
    """Takes samples on one team. It starts the workers again after a fault, and checks each sample's answer."""

    def __init__(
        self, study: Study, team: Team, seed: int, prepared: bytes | None, keep: Callable[[bytes], None] | None = None
    ) -> None:
        """`keep` is handed what `prepare` gives, if there is nothing `prepared` yet."""
        self.study, self.team, self.seed, self.prepared, self._keep = study, team, seed, prepared, keep
        self.answers = AnswerCheck(study)  # a study's benches share one
        self.stopped = False
        self.load_seconds = 0.0  # of the last start of the workers
        self._loaded = False
        self._warned: set[str] = set()

    def stop(self) -> None:
        """Ends the measurement under way, and refuses further ones. Any thread may call it."""
        self.stopped = True
        self.team.interrupt()

    def ready(self) -> None:
        """Starts the workers if they are not running."""
        for tries_left in reversed(range(_STARTS)):
            if self.stopped:
                raise Failure("interrupted", "interrupted: the run was stopped")
            if self._loaded and self.team.running:
                return
            try:
                self._load()
                return
            except WorkerFailure as fault:
                failure = self._failure(fault)
                if failure.cause == "interrupted":
                    raise failure from None
                if not tries_left or fault.exception is not None or fault.cause == "timeout":
                    raise StudyFailed(f"the workers could not load the workload: {failure}") from None

    def warn_of_other_gpu_users(self) -> None:
        """Warns if another process is using one of the GPUs."""
        if self.team.devices[0].kind == "gpu" and self.team.running:
            with suppress(WorkerFailure):
                for warning in filter(None, self.team.run(other_gpu_users, timeout=60)):
                    self._warn(warning)

    def sample(
        self,
        config: Config,
        stream: str,
        part: int,
        effort: Effort,
        trial: int | None = None,
        deadline: float = math.inf,
        amplification: float = 1.0,
    ) -> SampleRecord:
        """Measures `config` once. Raises Failure, or OutOfTime at `deadline`, which is on the monotonic clock."""
        self.answers.refuse_if_wrong(config)
        inputs = Inputs(self.seed, stream, part, amplification)
        sample, wall_seconds = self._measure(config, inputs, effort, deadline)
        if sample.answer is not None and not sample.cut_short:

            def answer_of(other: Config) -> Answer | None:
                return self._measure(other, inputs, effort, deadline)[0].answer

            self.answers.check(config, inputs, effort, sample.answer, answer_of, is_finalist=trial is None)
        if missing := self._missing(sample, effort):
            name = missing[0]
            reason = "is not a finite number" if name in sample.metrics else f"is not among {', '.join(sample.metrics)}"
            raise self._without_secrets(Failure("no_objective", f"the metric {name} {reason}"))
        for name, metric in self.study.goal.metrics.items():
            if metric.quantile and name in sample.metrics and not sample.histograms.get(metric.quantile[0]):
                raise Failure("error", f"the quantile {name} needs Sample.histograms[{metric.quantile[0]!r}]")
        return SampleRecord(
            id=uuid.uuid4().hex,
            trial=trial,
            parameters=config,
            seed=self.seed,
            stream=stream,
            part=part,
            metrics={name: value for name, value in sample.metrics.items() if math.isfinite(value)},
            units=sample.units,
            events=sample.events,
            details=sample.details,
            cut_short=sample.cut_short,
            created=now(),
            wall_seconds=wall_seconds,
            histograms={name: sorted(map(list, units.items())) for name, units in sample.histograms.items()},
        )

    def _missing(self, sample: Sample, effort: Effort) -> list[str]:
        """The metrics that `effort` asked for, and for which `sample` has no finite number."""
        goal = self.study.goal
        if effort.seconds:
            wanted = estimate_names(goal.metrics[goal.estimable[0]])
            return [name for name in wanted if not math.isfinite(sample.metrics.get(name, math.nan))]
        return [] if effort.stated else goal.missing(sample.metrics, timed=effort.units is None)

    def _measure(self, config: Config, inputs: Inputs, effort: Effort, deadline: float) -> tuple[Sample, float]:
        """Gives rank 0's sample, and the seconds that the call took."""
        if time.monotonic() >= deadline:
            raise OutOfTime
        self.ready()
        started, limit = time.monotonic(), self.study.definition.search.trial_timeout + 2 * (effort.seconds or 0)
        try:
            sample, *_ = self.team.run(
                worker.measure,
                dict(config),
                inputs,
                effort,
                ranks=self.study.ranks(config),
                timeout=max(0.01, min(limit, deadline - started)),
                expected=_EXPECTED,
            )
        except WorkerFailure as fault:
            if fault.cause == "timeout" and deadline - started < limit:
                raise OutOfTime from None
            self.answers.note_failure(config)
            raise self._failure(fault) from None
        except _EXPECTED as error:
            self.answers.note_failure(config)
            raise self._failure(WorkerFailure("error", str(error), exception=error)) from None
        assert sample is not None
        for warning in sample.warnings:
            self._warn(warning)
        return sample, time.monotonic() - started

    def _load(self) -> None:
        self._loaded, began = False, time.monotonic()
        timeout = max(LOAD_SECONDS, self.study.definition.search.trial_timeout)
        if set(self.team.run(worker.make, self.study.recipe, timeout=timeout)) != {self.study.workload.fingerprint}:
            self._warn("a file of the problem has changed since the run began, so its measurements may not compare")
        if self.prepared is None:
            self.prepared = self.team.run(worker.prepare)[0]
            if self._keep is not None:
                self._keep(self.prepared)
        self.team.run(worker.load, self.prepared, timeout=timeout)
        self._loaded, self.load_seconds = True, time.monotonic() - began

    def _failure(self, fault: WorkerFailure) -> Failure:
        return self._without_secrets(self._with_cause(fault))

    def _without_secrets(self, failure: Failure) -> Failure:
        """All that quotes a workload's output passes through here, so no message, record or report gets a secret."""
        recipe = self.study.recipe
        error, output = (scrub(text or "", recipe.name, recipe.problem) for text in (failure.error, failure.output))
        return replace(failure, error=error, output=output or None)

    def _with_cause(self, fault: WorkerFailure) -> Failure:
        error = fault.exception
        if isinstance(error, BadInput):
            raise BadInput(f"{self.study.definition.origin}: {error}") from None
        if self.stopped:
            return Failure("interrupted", "interrupted: the run was stopped")
        if isinstance(error, ProgramFailed):
            return Failure("error", *error.args)
        for kind, cause in _CAUSES.items():
            if isinstance(error, kind):
                return Failure(cause, str(error) or cause.replace("_", " "), fault.output)
        return Failure(fault.cause, str(fault), fault.output, fault.exit_status, fault.killed, fault.raised_at)

    def _warn(self, warning: str) -> None:
        if warning not in self._warned and len(self._warned) < 20:
            self._warned.add(warning)
            log.warning(warning)
