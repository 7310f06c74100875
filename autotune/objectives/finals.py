"""What every objective needs to choose a winner, and what it hands back."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from autotune.measuring.bench import Bench
from autotune.measuring.measurement import Measurement
from autotune.records import Attempt, Finalist, SampleRecord, StudyRecord, TrialRecord, Winner
from autotune.store.writer import Store
from autotune.study.binding import Study
from search_spaces.parameters import Config
from search_spaces.space import config_key

T = TypeVar("T")


@dataclass(frozen=True)
class Decision:
    """The chosen configuration, with the figures and sentences that its `Winner` will hold."""

    parameters: Config
    metrics: Mapping[str, float]
    verdict: Sequence[str]
    finalists: Sequence[Finalist]
    details: Mapping[str, Any]


@dataclass(frozen=True)
class Finals:
    """The setting of a study's last comparison."""

    study: Study
    record: StudyRecord
    store: Store
    bench: Bench
    deadline: float  # on the monotonic clock
    reigning_winner: Winner | None  # what a lookup of this study's question gives now

    @property
    def reigning(self) -> Config | None:
        """The reigning winner's configuration, if this study can run it."""
        return self.study.runnable(self.reigning_winner.parameters) if self.reigning_winner else None

    @property
    def incumbents(self) -> list[Config]:
        """What the user had before this run: the reigning winner, and then the default if it may win."""
        default = None if self.study.evaluates else self.study.default
        return distinct(config for config in (self.reigning, default) if config is not None)

    @property
    def stream(self) -> str:
        """Inputs on which neither a search nor an earlier winner of this name was chosen."""
        return f"finals-{len(self.store.winners(self.record.name))}"

    def distinct_trials(self, ranked: Sequence[TrialRecord]) -> list[TrialRecord]:
        """Keeps the first of the trials that differ only in parameters that have become inactive since they ran.

        One that equals the default or the reigning winner is spelt as that is, so that it does not compete with itself.
        """
        held = self.study.default, self.reigning
        kept: dict[Hashable, TrialRecord] = {}
        for trial in ranked:
            config = self.study.space.active(trial.parameters)
            kept.setdefault(config_key(config), replace(trial, parameters=config) if config in held else trial)
        return list(kept.values())

    def measurement(self, config: Config, deadline: float = math.inf) -> Measurement:
        return Measurement(self.bench, config, deadline, store=self.keep)

    def keep(self, samples: Sequence[SampleRecord]) -> None:
        self.store.add_samples(self.record.id, samples)

    def attempts(self) -> list[Attempt]:
        return [attempt for attempt in self.store.attempts(self.record.name) if attempt.study_id == self.record.id]


def successor(
    challengers: Sequence[T],
    incumbents: Sequence[T],
    beats: Callable[[T, T], bool],
    looks_no_worse: Callable[[T, T], bool],
) -> T:
    """Chooses a winner that is never worse than what the user had.

    A challenger wins only with evidence against every incumbent. Otherwise the reigning winner stays, unless there is
    evidence that it should not, and then the default takes over.

    Args:
        challengers: Best first.
        incumbents: The reigning winner and then the default, of those that are still in the comparison.
        beats: Whether the first is shown to be better than the second.
        looks_no_worse: Whether the first measured at least as well as the second, shown or not.
    """
    for challenger in challengers:
        if all(beats(challenger, incumbent) for incumbent in incumbents):
            return challenger
    if len(incumbents) == 1:
        return incumbents[0]
    reigning, default = incumbents
    is_beaten = any(beats(other, reigning) for other in [default, *challengers])
    return default if is_beaten and looks_no_worse(default, reigning) else reigning


def distinct(configs: Iterable[Config]) -> list[Config]:
    """Returns each configuration once, in the order of first appearance."""
    return list({config_key(config): config for config in configs}.values())
