"""The trial loop: a thread for each team, all fed from one search."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import asdict, replace

from autotune.controller.clock import Clock
from autotune.controller.history import TrialHistory, outcome_of
from autotune.measuring.bench import Bench
from autotune.measuring.failure import Failure, OutOfTime
from autotune.measuring.measurement import Measurement
from autotune.objectives.objective import Objective
from autotune.records import TrialRecord, now
from autotune.search.session import Proposal, Search
from autotune.store.writer import Store
from autotune.study.binding import Study

log = logging.getLogger("autotune")


class TrialLoop:
    """Proposes, measures and stores trials until the search's trials or its time are used up."""

    def __init__(
        self,
        study: Study,
        store: Store,
        history: TrialHistory,
        search: Search,
        objective: Objective,
        clock: Clock,
        on_trial: Callable[[TrialRecord], bool],
    ) -> None:
        """`on_trial` is told of each trial that ends, and says whether the loop should go on."""
        self._study, self._store, self._history, self._search = study, store, history, search
        self._objective, self._clock, self._on_trial = objective, clock, on_trial
        self._turn = threading.Lock()  # for everything but measuring
        self._catching_up = threading.Lock()
        self._running = 0
        self._goes_on = True
        self._working = any(trial.scores for trial in history.latest.values())
        self._retries = [Proposal(trial.parameters, trial.proposer) for trial in history.killed()]

    def run(self, benches: Sequence[Bench]) -> None:
        with ThreadPoolExecutor(len(benches), "trials") as threads:
            turns = [threads.submit(self._feed, bench) for bench in benches]
            try:
                # In slices, since another thread may take a signal whose handler runs in this one.
                while (waited := wait(turns, 0.2, FIRST_EXCEPTION)).not_done:
                    for turn in waited.done:
                        turn.result()
                for turn in turns:
                    turn.result()
            finally:
                while not all(turn.done() for turn in turns):
                    for bench in benches:
                        bench.stop()
                    wait(turns, 0.05)

    def _feed(self, bench: Bench) -> None:
        while self._goes_on and not bench.stopped:
            with self._turn:
                deadline = self._clock.search_end(*self._objective.closing_seconds(), self._objective.finals_share)
                if time.monotonic() >= deadline or (proposal := self._propose()) is None:
                    return
                self._running += 1
            try:
                bench.ready()
                bench.warn_of_other_gpu_users()
                with self._catching_up:
                    self._objective.catch_up(bench, deadline)
                self._trial(bench, proposal, deadline)
            except (OutOfTime, Failure):  # the second only when the run is stopped
                return

    def _propose(self) -> Proposal | None:
        history, wanted = self._history, self._study.definition.trials
        if not self._working and history.common_failure():
            return None
        has_room = len(history.latest) + self._running < (wanted or 0)
        if (wanted is None or has_room) and (proposal := self._search.ask()):
            return proposal
        # Once the whole space is tried, only what an earlier run lost to a kill keeps the result from being certain.
        if self._retries and (has_room or self._search.ask() is None):
            return self._retries.pop()
        return None

    def _trial(self, bench: Bench, proposal: Proposal, deadline: float) -> None:
        with self._turn:
            started = now()
            number = self._store.start_trial(self._history.record.id, proposal.config, proposal.proposer, started)
        measurement = Measurement(bench, proposal.config, deadline, number)
        trial = TrialRecord(
            number, "failed", proposal.config, proposal.proposer, started, environment=self._study.environment
        )
        try:
            result = self._objective.measure(measurement)
        except Failure as failure:
            self._close(replace(trial, **asdict(failure)), measurement)
        except Exception as error:
            reason = "the run's minutes were over" if isinstance(error, OutOfTime) else str(error)
            self._close(replace(trial, cause="interrupted", error=f"interrupted: {reason}"), measurement)
            raise
        else:
            measured = replace(
                trial,
                state="pruned" if result.pruned else "complete",
                metrics=result.metrics,
                standard_errors=result.standard_errors,
                scores=result.scores,
                violation=result.violation,
            )
            self._close(measured, measurement)

    def _close(self, trial: TrialRecord, measurement: Measurement) -> None:
        trial = replace(trial, finished=now())
        with self._turn:
            self._running -= 1
            self._history.add(trial, measurement.samples)
            if trial.cause == "interrupted":
                return
            if trial.scores:
                self._working = True
                self._objective.observe(trial, measurement.samples)
            self._search.tell(trial.parameters, outcome_of(trial), trial.proposer)
            self._goes_on &= self._on_trial(trial)
