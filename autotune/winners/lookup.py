"""Looking a winner up. Production jobs call this, so it loads no search library and no kernel.

Python, the command line, `tuned=` and the report all narrow a name's reigning winners in the same order: by `where`
and the study file, by device model, to a single question, and by device count.
"""

import inspect
import math
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from autotune.records import StudyRecord, Winner
from autotune.store.errors import NotFound
from autotune.store.location import Db, locate
from autotune.winners import sources
from autotune.winners.format_1 import doubts_about
from autotune.winners.hardware import Target
from autotune.winners.nearest import Sizes, distance, nearest_entries, sizes_of
from autotune.winners.promotion import Entry, current_entries, for_count
from autotune.winners.question import asked_by
from autotune.winners.where import Where, as_options, as_python, choices, differences, matching, split_sizes
from runners.hardware import devices as discovery
from workloads.errors import BadInput
from workloads.registry import kernel_version

MOST_CHOICES = 20  # that an error lists


def best(
    name: str | os.PathLike[str],
    *,
    where: Where | None = None,
    db: Db = None,
    device: str | None = None,
    devices: int | None = None,
    nearest: bool = False,
) -> dict[str, Any]:
    """The parameters of a study's winner on this machine's devices, as in `Decoder(dem, **best("gross"))`.

    Args:
        name: A study's name, or a study file, which means that file's question and no other.
        where: Picks one of a name's questions by keys of [problem], pinned parameters, "objective", "require" or
            "workload", as in `{"noise": 0.003}`. The value None asks for a study that does not state the key.
        db: A database's path or URL, or a winners file. By default $AUTOTUNE_DB, or else autotune.db.
        device: "cpu" or "gpu" for this machine's, or a model's whole name. By default the GPU, if there is one.
        devices: How many devices the job has. By default, as many of that model as this process may use.
        nearest: Where there is no such winner, take the nearest, with a warning: that of the problem nearest to the
            numbers in `where` by their ratios, and where this model has none, that of the model most like it.

    Returns:
        Every parameter of the winner, pinned ones included.

    Raises:
        LookupError: No winner fits, or those of several questions do. The message lists the choices.
        BadInput: An argument, the study file or the database cannot be read.

    Warns:
        UserWarning: The winner was measured with another driver or kernel version, or needs more devices.
    """
    candidates = Candidates.read(name, db, where, nearest=nearest)
    target = Target.of("auto" if device is None else device, devices)
    entry = candidates.on_model(target, nearest=nearest).single(target)
    for caution in cautions(entry, target, candidates.sizes):
        warnings.warn(caution, stacklevel=2)
    return dict(entry.winner.parameters)


@dataclass(frozen=True)
class Spelling:
    """How an error writes the arguments that would cure it."""

    where: Callable[[Where], str]
    nearest: str  # empty for a command that takes only exact winners
    devices: str


PYTHON = Spelling(as_python, "nearest=True", "devices=")
COMMAND_LINE = Spelling(as_options, "--nearest", "--devices")
EXACT_COMMAND_LINE = replace(COMMAND_LINE, nearest="")


@dataclass(frozen=True)
class Candidates:
    """The reigning winners of one name that a lookup has not ruled out. Each step leaves one or more, or raises."""

    what: str  # what messages call the name and its database
    entries: Sequence[Entry]
    spelling: Spelling = PYTHON
    sizes: Sizes = field(default_factory=dict)  # of the wanted problem, where the nearest will do

    @classmethod
    def read(
        cls,
        study: str | os.PathLike[str],
        db: Db,
        where: Where | None = None,
        spelling: Spelling = PYTHON,
        nearest: bool = False,
    ) -> Self:
        """The winners that `study`, a name or a study file, and `where` can mean, on any hardware."""
        every = cls.of_name(study, db, spelling)
        return every.asked(where, study_file(study, every.entries[0].study.name), nearest=nearest)

    @classmethod
    def of_name(cls, study: str | os.PathLike[str], db: Db, spelling: Spelling = PYTHON) -> Self:
        """All reigning winners of the name that `study`, a name or a study file, stands for."""
        if not isinstance(study, str | os.PathLike):
            cure = f"; a function's study has its name, {study.__name__!r}" if inspect.isfunction(study) else ""
            raise BadInput(f"a lookup takes a study's name or file, not a {type(study).__name__}{cure}")
        studies, winners = sources.for_lookup(db, study)
        name = studies[0].name
        found = cls(f"{name!r} in {locate(db).shown}", current_entries(studies, winners), spelling)
        if not found.entries:
            raise NotFound(no_winner(found.what, winners))
        return found

    def asked(self, where: Where | None, file: Path | None = None, *, nearest: bool = False) -> Self:
        """Those that agree with `where` and with the study file. With `nearest`, the problem's numbers may differ."""
        where = {} if where is None else where
        if not nearest and (entries := matching(self.entries, where, file)):
            return replace(self, entries=entries)
        sizes, rest = split_sizes(self.entries, where)
        near = [entry for entry in matching(self.entries, rest, file, sizes) if distance(entry, sizes) < math.inf]
        if nearest and near:
            return replace(self, entries=near, sizes=sizes)
        cure = "Run that study,"
        if near and self.spelling.nearest:
            cure += f" take the nearest with {self.spelling.nearest},"
        wanted = [f"the question of {file}"] if file else []
        wanted += [self.spelling.where(where)] if where else []
        raise NotFound(
            f"{self.what} has no winner for {' with '.join(wanted)}. {cure} or look the name up with one of: "
            f"{self._listed(differences(self.entries, where, file))}"
        )

    def of_workload(self, workload: str) -> Self:
        """Those whose parameters suit this workload. Raises BadInput if there are none."""
        if not (entries := [entry for entry in self.entries if entry.study.workload == workload]):
            others = listed(entry.study.workload for entry in self.entries)
            raise BadInput(f"{self.what} is a study of {others}, where one of {workload!r} is needed; name another")
        return replace(self, entries=entries)

    def on_model(self, target: Target, *, nearest: bool = False) -> Self:
        """Those of the target's model; failing that and with `nearest`, each question's on the model most like it.

        The nearest problem is chosen after the model, since a setting carries over better between sizes.
        """
        entries = [entry for entry in self.entries if target.is_model(entry.winner.device)]
        if nearest:
            served = {entry.question.name for entry in entries}  # `autotune best` may list several names
            others = [entry for entry in self.entries if entry.question.name not in served]
            by_likeness = sorted(others, key=lambda entry: target.likeness(entry.winner))
            models = {entry.question: entry.winner.device for entry in by_likeness}
            entries += [entry for entry in others if entry.winner.device == models[entry.question]]
        if not entries:
            other_cure = f", or take the nearest with {self.spelling.nearest}" if self.spelling.nearest else ""
            raise NotFound(
                f"{self.what} has no winner for {target.model!r}, only for "
                f"{listed(entry.winner.device for entry in self.entries)}; "
                f"run the study on that device{other_cure}"
            )
        return replace(self, entries=nearest_entries(entries, self.sizes) if self.sizes else entries)

    @property
    def share_a_setting(self) -> bool:
        """Whether they are one setting that a sweep chose for all its problems, so that any of them will do."""
        setting = self.entries[0].winner.parameters
        return all(each.study.is_shared and each.winner.parameters == setting for each in self.entries)

    def single(self, target: Target) -> Entry:
        """Of winners on one model, the one for the target's device count, if they all answer one question."""
        if self.share_a_setting:
            return for_count(self.entries, target.count or self.entries[0].study.device_count)
        if (questions := len({entry.question for entry in self.entries})) > 1:
            raise NotFound(
                f"{self.what} has winners for {questions} different questions. Give the study file in place of the "
                f"name, or pick one with: {self.listed_choices()}"
            )
        if target.count is not None:
            return for_count(self.entries, target.count)
        if len(self.entries) > 1:
            counts = ", ".join(map(str, sorted(entry.study.device_count for entry in self.entries)))
            raise NotFound(
                f"{self.what} has winners for several numbers of {self.entries[0].winner.device!r}: {counts}; "
                f"say how many the job has with {self.spelling.devices}"
            )
        return self.entries[0]

    def each_for_count(self, count: int) -> list[Entry]:
        """For each question and model, the winner for a job with `count` devices."""
        groups: dict[object, list[Entry]] = defaultdict(list)
        for entry in self.entries:
            groups[entry.winner.device, entry.question].append(entry)
        return [for_count(group, count) for group in groups.values()]

    def listed_choices(self) -> str:
        """How to pick each question, for a message."""
        return self._listed(choices(self.entries))

    def _listed(self, wheres: Sequence[Where]) -> str:
        texts = list(dict.fromkeys(map(self.spelling.where, wheres)))
        rest = f"; and {len(texts) - MOST_CHOICES} more, which `autotune best` lists"
        return "; ".join(texts[:MOST_CHOICES]) + (rest if len(texts) > MOST_CHOICES else "")


def study_file(study: str | os.PathLike[str], name: str) -> Path | None:
    """The file that a user meant by `study`, which found the studies called `name`; None where it was a name.

    The path of a file that is not on this machine stands for its stem.
    """
    return Path(study) if os.fspath(study) != name and os.path.isfile(study) else None


def asking(studies: Sequence[StudyRecord], study: str | os.PathLike[str]) -> list[StudyRecord]:
    """Of one name's studies, those that ask the question of `study`; none where it is a name, and no study file."""
    file = study_file(study, studies[0].name)
    return [asked.study for asked in matching(list(asked_by(studies).values()), {}, file)] if file else []


def no_winner(what: str, winners: Sequence[Winner]) -> str:
    """Says why a name or a database, which has stored these `winners`, has none to look up."""
    if winners:
        return f"{what} has only retired winners; run the study again to confirm a new one"
    return f"{what} has no confirmed winner yet; run the study to its end"


def cautions(entry: Entry, target: Target | None, sizes: Sizes | None = None) -> list[str]:
    """How the winner was measured otherwise than it is about to be used, on `target` and a problem of these `sizes`."""
    winner, found = entry.winner, []
    if sizes and distance(entry, sizes):
        answers = [name for name in entry.study.answer_parameters if name not in entry.fixed]
        found.append(
            f"{winner.name!r} has no winner for {_shown(sizes)}; the nearest is for {_shown(sizes_of(entry, sizes))}"
            + (f". It sets {', '.join(answers)}, so the quality that it measured need not hold" if answers else "")
        )
    if target and not target.is_model(winner.device):
        found.append(f"{winner.name!r} has no winner for {target.model!r}; the nearest is for {winner.device!r}")
    if target and target.count and "devices" in winner.parameters and entry.devices_used > target.count:
        found.append(
            f"the winner of {winner.name!r} uses {entry.devices_used} devices, and this job has {target.count}; "
            "tune on as many as it has, or apply the winner with tuned=, which takes no more than there are"
        )
    if measured := winner.environment.get("driver"):
        driver = next((gpu.driver for gpu in discovery.visible_gpus() if gpu.model == winner.device), measured)
        if driver != measured:
            found.append(f"{winner.name!r} was tuned with driver {measured}, and this machine has {driver}; tune again")
    if (version := kernel_version(winner.workload)) not in (None, winner.kernel_version):
        found.append(
            f"{winner.name!r} was tuned on {winner.device!r} with kernel version {winner.kernel_version} of "
            f"{winner.workload}, and this release has {version}; tune again"
        )
    return found + doubts_about(entry)


def _shown(sizes: Sizes) -> str:
    return ", ".join(f"{key.removeprefix('problem.')}={value}" for key, value in sizes.items())


def listed(names: Iterable[str]) -> str:
    """Each of `names` once, quoted and in order, for a message."""
    return ", ".join(map(repr, sorted(set(names))))
