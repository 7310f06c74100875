"""Measuring a stored winner and the default side by side, and saying what no longer holds."""

import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from autotune.checking.losses import Loss, count_has_risen, loss_of_figure
from autotune.errors import StudyFailed
from autotune.measuring.bench import Bench
from autotune.measuring.count_table import Totals
from autotune.measuring.failure import Failure
from autotune.measuring.measurement import SEARCH_STREAM, Measurement
from autotune.measuring.pooling import pool, total_units
from autotune.objectives.fallback import with_fallback
from autotune.objectives.guard import guard_for
from autotune.objectives.timing.racing import values
from autotune.objectives.timing.rounds import FEWEST_ROUNDS, in_round_order
from autotune.rates import sign_test
from autotune.records import Winner
from autotune.study.allocation import take
from autotune.study.binding import Study
from autotune.study.goal import unmet
from autotune.wording import number
from runners.launch.launcher import Launcher
from search_spaces.parameters import Config
from workloads.contract import Effort

# After so many rounds, a test at this level. The first look ends a clear case, and the levels add up to 5%.
LOOKS = ((8, 0.005), (24, 0.045))
COUNT_ALPHA = 0.025  # for each of a count's two tests
MOST_COUNT_PARTS = 16  # of the problem's stated size


@dataclass(frozen=True)
class CheckResult:
    """What one winner's check found. It has passed if there is no fault."""

    faults: Sequence[str]
    findings: Sequence[str]  # remarks that are no faults
    metrics: Mapping[str, float]
    default_metrics: Mapping[str, float]
    checked: Sequence[str] = ()  # the names of the metrics that were compared


def check_winner(
    study: Study, winner: Winner, launcher: Launcher, tolerance: float, prepared: bytes | None = None
) -> CheckResult:
    """Measures `winner` and the default of its `study` on new inputs, and stores nothing.

    Args:
        study: The winner's study, on the launcher's hardware.
        winner: As it is stored.
        launcher: Starts the workers.
        tolerance: The share that the winner may have lost.
        prepared: What the study's workload prepared, if that is known.
    """
    config = study.runnable(winner.parameters)
    if config is None:
        return CheckResult(["It can no longer run: the workload refuses its parameters here."], [], {}, {})
    if winner.objectives:
        study = with_fallback(study)
    ranks = max(study.ranks(each) for each in (config, study.default or config))
    with launcher.team(take(launcher, ranks)) as team:
        bench = Bench(study, team, study.definition.search.seed, prepared)
        try:
            bench.ready()
            bench.warn_of_other_gpu_users()
            return _Check(bench, winner, config, tolerance).result()
        except StudyFailed as error:  # the problem does not load, which must not keep the others from their checks
            return CheckResult([f"It no longer runs: {error}"], [], {}, {})


class _Check:
    """One winner's check, which gathers faults and findings as it measures."""

    def __init__(self, bench: Bench, stored: Winner, config: Config, tolerance: float) -> None:
        self._study, self._goal, self._stored, self._tolerance = bench.study, bench.study.goal, stored, tolerance
        default = self._study.default
        self._winner = Measurement(bench, config)
        self._default = None if default is None or default == config else Measurement(bench, default)
        self._stream = f"check-{secrets.token_hex(4)}"  # so that one unlucky draw does not fail every later check
        self._checked: list[str] = []
        self._faults: list[str] = []
        self._findings: list[str] = []
        self._metrics: dict[str, float] = {}
        self._default_metrics: dict[str, float] = {}

    def result(self) -> CheckResult:
        if self._study.workload.fingerprint != self._stored.problem_hash:
            self._findings.append("The problem's content has changed since the winner was confirmed.")
        try:
            self._check_figures()
            guard = self._study.guard
            guarded = guard.metric if guard and self._goal.metric(guard.metric).kind == "count" else None
            count = self._goal.count or guarded
            if count:
                self._check_count(count)
        except Failure as failure:
            what = "It answers wrongly" if failure.cause == "wrong_answer" else "It no longer runs"
            self._faults.append(f"{what}: {failure.error}")
        return CheckResult(self._faults, self._findings, self._metrics, self._default_metrics, self._checked)

    def _check_figures(self) -> None:
        """Checks the timings and exact figures that the study names, and a guard on one."""
        goal = self._goal
        if all(goal.metric(name).kind == "count" for name in goal.named):
            return
        names = [name for name in goal.objectives if goal.metric(name).kind != "count"]
        # An exact figure is compared on the very inputs that gave the stored one.
        stream, looks = (SEARCH_STREAM, [(1, 0.0)]) if goal.is_exact else (self._stream, LOOKS)
        for rounds, alpha in looks:
            for part in range(len(self._winner.samples), rounds):
                self._round(stream, part, Effort())
            losses = {name: (self._since_stored(name, alpha), self._against_default(name, alpha)) for name in names}
            known = [loss for pair in losses.values() for loss in pair if loss]
            if any(loss.low > self._tolerance for loss in known) or all(loss.high <= self._tolerance for loss in known):
                break
        self._pool()
        self._checked += names
        for name, (since_stored, against_default) in losses.items():
            self._judge_figure(name, since_stored, against_default)
        self._faults += self._missed_requirements()

    def _judge_figure(self, name: str, since_stored: Loss | None, against_default: Loss | None) -> None:
        if since_stored and since_stored.low > self._tolerance:
            self._faults.append(f"Its {name} is {_worse(since_stored)} than when it was confirmed.")
            gain = self._stored.gain
            is_first = name == next(iter(self._goal.objectives))
            if (
                gain
                and is_first
                and against_default
                and (1 + against_default.estimate) * gain[1] <= 1 + self._tolerance
            ):
                self._findings.append("The default has lost as much, so look at the machine or at code that both run.")
        if self._may_trail_the_default():
            against_default = None
        if against_default and against_default.low > self._tolerance:
            self._faults.append(f"Its {name} is {_worse(against_default)} than the default's.")
        for loss, than in ((since_stored, "when it was confirmed"), (against_default, "the default's")):
            if loss and loss.low <= self._tolerance < loss.estimate:
                self._findings.append(
                    f"It seems {_share(loss.estimate, loss)} worse than {than}, but the noise leaves that unproven; "
                    "check again on a quieter machine."
                )

    def _may_trail_the_default(self) -> bool:
        """A winner may trail the default for a reason, such as a requirement, the ranges, or serving a whole sweep."""
        goal, gain, default = self._goal, self._stored.gain, self._study.default
        if goal.requirements or len(goal.objectives) > 1 or default is None:
            return True
        return default not in self._study.space if gain is None else gain[0] < 1

    def _missed_requirements(self) -> Iterator[str]:
        """A requirement is provably missed if every round misses it, which by chance is 1 in 256 or less."""
        config, samples = self._winner.config, self._winner.samples
        missed = [unmet(self._goal.other_requirements, config, sample.metrics) for sample in samples]
        for text in missed[0]:
            if all(text in each for each in missed):
                yield f"It misses the requirement {text}."
        guard = guard_for(self._study, [], lambda _: None)
        has_default = bool(self._default_metrics)
        if guard and has_default and guard.is_missed(config, self._metrics, self._default_metrics):
            yield f"It misses the guard: a winner must have {guard.rule.meaning}."

    def _check_count(self, name: str) -> None:
        """Counts on as many units as the stored figure had, up to a limit."""
        out_of, stored, size = self._goal.metric(name).out_of, self._stored.metrics, self._study.description.units
        stored_units = stored.get(out_of or "", 0) if name in stored else 0
        for measurement in filter(None, (self._winner, self._default)):
            measurement.samples.clear()
        for part in range(min(MOST_COUNT_PARTS, max(1, math.ceil(stored_units / size)))):
            self._round(f"{self._stream}-count", part, Effort(units=size))
        self._pool()
        count, units = self._metrics[name], total_units(self._winner.samples)
        self._checked.append(name)
        if stored_units and count_has_risen(count, units, stored[name], stored_units, self._tolerance) <= COUNT_ALPHA:
            self._faults.append(f"It has more {name} than when it was confirmed.")
        if self._default:
            ours, theirs = (Totals.of(each.samples, name) for each in (self._winner, self._default))
            is_worse = sign_test(*theirs.discordant(ours)) <= COUNT_ALPHA
            must_match = self._goal.count is None or (self._goal.minimizes_count and not self._goal.requirements)
            has_trailed = stored.get(f"only_winner_{name}", 0) > stored.get(f"only_default_{name}", 0)
            if (
                is_worse
                and must_match
                and not has_trailed
                and count > (1 + self._tolerance) * self._default_metrics[name]
            ):
                self._faults.append(f"It has more {name} than the default.")

    def _round(self, stream: str, part: int, effort: Effort) -> None:
        """Measures both on the same inputs. Unlike in the finals, the winner's failure ends the check at once."""
        for measurement in in_round_order((self._default, self._winner), part):
            if measurement is None:
                continue
            try:
                measurement.take_with_retry(stream, part, effort)
            except Failure as failure:
                if measurement is self._winner:
                    raise
                self._findings.append(f"The default could not be measured: {failure.error}")
                self._default = None

    def _pool(self) -> None:
        """Timings keep the figures of their own rounds, and counts take those of theirs."""
        for measurement, pooled in ((self._winner, self._metrics), (self._default, self._default_metrics)):
            for name, value in pool(measurement.samples if measurement else [], self._goal).items():
                if name not in pooled or self._goal.metric(name).kind != "timing":
                    pooled[name] = value

    def _since_stored(self, name: str, alpha: float) -> Loss | None:
        if name not in self._stored.metrics:
            return None
        rounds = (self._stored.finalist and self._stored.finalist.rounds) or FEWEST_ROUNDS
        now = values(self._goal, name, self._winner.samples)
        return loss_of_figure(now, self._stored.metrics[name], self._goal.sign(name), alpha, rounds)

    def _against_default(self, name: str, alpha: float) -> Loss | None:
        if self._default is None:
            return None
        now, default = (values(self._goal, name, each.samples) for each in (self._winner, self._default))
        return loss_of_figure(now, default, self._goal.sign(name), alpha)


def _worse(loss: Loss) -> str:
    estimate, low = _share(loss.estimate, loss), _share(loss.low, loss)
    return f"{estimate} worse" + (f" (at least {low})" if low != estimate else "")


def _share(share: float, loss: Loss) -> str:
    """Writes one of the figures of `loss`: all as percentages, or all as factors where it is large."""
    return f"{share:.0%}" if loss.estimate < 1 else f"{number(round(1 + share, 1))} times"
