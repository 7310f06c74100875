"""What `tuned=` means in the libraries: from the names of studies to the keywords of a call."""

import functools
import inspect
import os
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from autotune.records import StudyRecord
from autotune.store.errors import NotFound
from autotune.store.location import Db, locate
from autotune.winners.hardware import Target
from autotune.winners.lookup import Candidates, Spelling, cautions, study_file
from autotune.winners.promotion import Entry
from autotune.winners.question import pins
from autotune.winners.where import Where, as_python
from workloads.errors import BadInput
from workloads.registry import find_workload
from workloads.support.library_calls import Resources, warn_caller

Studies: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
R = TypeVar("R")

_SETTLED_SECONDS = 1.0  # a younger file may change again and keep its time stamp

_ARGUMENTS = """\
Keyword Args:
    tuned: A study file or a study's name, or a list of them. Whatever each study searched or pinned is set as its
        winner has it, on no more devices than there are. Later entries override earlier ones, and keywords override
        all. Of a name's several questions, the one on this problem is taken, and LookupError is raised unless there
        is exactly one. Answer parameters that were tuned on another problem come with a warning.
    db: The database or the winners file of `tuned`. By default $AUTOTUNE_DB, or else autotune.db."""


def _as_lookup(where: Where) -> str:
    return f"**autotune.best(name, {as_python(where)})"


_SPELLING = Spelling(_as_lookup, "**autotune.best(name, nearest=True)", "devices=")


@dataclass(frozen=True)
class Applied:
    """The winner that one entry of `tuned=` stands for."""

    entry: Entry
    folder: Path  # that the paths in its study's [problem] are taken to be relative to

    @property
    def parameters(self) -> dict[str, Any]:
        """All but those that the study left at their defaults, which must not undo another study's.

        A reigning winner that has stayed may set a parameter that only an earlier study searched.
        """
        study, fixed = self.entry.study, self.entry.fixed
        untouched = fixed.keys() - pins(study.definition, study).keys()
        defaults = [(name, (study.default or {}).get(name, fixed[name])) for name in untouched]
        return {name: value for name, value in self.entry.winner.parameters.items() if (name, value) not in defaults}

    @property
    def answer_parameters(self) -> list[str]:
        """Those of `parameters` that change the answer."""
        return [name for name in self.parameters if name in self.entry.study.answer_parameters]

    @functools.cached_property
    def content_hash(self) -> str | None:
        """The hash of the study's problem. Format 1 holds none, so it is worked out if the files are unchanged."""
        study = self.entry.study
        if study.content_hash is not None:
            return study.content_hash
        try:
            workload = find_workload(study.workload, self.folder)(study.problem, self.folder)
        except BadInput:
            return None
        return workload.content_hash if workload.fingerprint == study.problem_hash else None


class Tuned:
    """The studies that a call names. They are read once, and can then be pickled and applied to many problems."""

    def __init__(self, studies: Studies, db: Db, workload: str, keywords: Mapping[str, Any]) -> None:
        """Reads the winners on the hardware that `keywords`, the call's own, ask for.

        Raises:
            LookupError: A study has no winner on that device model.
            BadInput: A study is of another workload, or `studies` is no name, path or list of those.
        """
        self._target = Target.of(keywords.get("device", "auto"), keywords.get("devices"))
        if keywords.get("launcher", "local") != "local" and keywords.get("devices") is None:
            self._target = replace(self._target, count=None)  # the devices are not those of this process
        self._named = [self._read(study, db, workload) for study in _as_list(studies)]

    def _read(self, study: str | os.PathLike[str], db: Db, workload: str) -> tuple[Candidates, Path]:
        candidates = Candidates.read(study, db, spelling=_SPELLING).of_workload(workload)
        file = study_file(study, candidates.entries[0].study.name)
        folder = file.absolute().parent if file else Path.cwd()
        return candidates.on_model(self._target), folder

    def winners(self, content_hash: Callable[[StudyRecord], str]) -> list[Applied]:
        """One winner for each study named.

        Args:
            content_hash: That of the call's problem, as the given study would have read it. It is called only for a
                name with several questions.

        Raises:
            LookupError: Of a name's several questions, none is on this problem, or more than one.
        """
        found = []
        for named, folder in self._named:
            candidates = named
            if len({entry.question for entry in candidates.entries}) > 1:
                same = [e for e in candidates.entries if Applied(e, folder).content_hash == content_hash(e.study)]
                if same:
                    candidates = replace(candidates, entries=same)
                elif not candidates.share_a_setting:
                    raise NotFound(
                        f"{candidates.what} has winners for several questions, and none is known to be on this "
                        f"problem. Tune this one, or take another's winner with: {candidates.listed_choices()}"
                    )
            found.append(Applied(candidates.single(self._target), folder))
        return found

    def keywords(
        self, winners: Sequence[Applied], given: Mapping[str, Any], content_hash: Callable[[], str]
    ) -> dict[str, Any]:
        """The winners' parameters under the `given` keywords, with a warning wherever they may not hold.

        Args:
            winners: As `winners` gave them.
            given: The call's own keywords.
            content_hash: That of the call's problem. It is called only where a winner sets an answer parameter.
        """
        found: dict[str, Any] = {}
        for winner in winners:
            found |= winner.parameters
        if "devices" in found and self._target.count:
            found["devices"] = min(found["devices"], self._target.count)
        messages = []
        for position, winner in enumerate(winners):
            messages += cautions(winner.entry, replace(self._target, count=None))
            overridden = {*given, *(name for later in winners[position + 1 :] for name in later.parameters)}
            answers = [name for name in winner.answer_parameters if name not in overridden]
            if answers and winner.content_hash != content_hash():
                which = "another problem" if winner.content_hash else "a problem whose files are not here to compare"
                messages.append(
                    f"{winner.entry.study.name!r} sets {', '.join(answers)}, which can change the answer, and it was "
                    f"tuned on {which}. The quality that it measured need not hold here; tune this problem too"
                )
        for message in messages:
            warn_caller(message)
        return found | dict(given)


def with_tuned(
    function: Callable[..., R],
    workload: str,
    content_hash: Callable[..., str],
    adjust: Callable[[dict[str, Any], Mapping[str, Any]], dict[str, Any]] | None = None,
) -> Callable[..., R]:
    """A library's function, taking `tuned=` and `db=` too.

    Args:
        function: Takes a winner's parameters as keywords.
        workload: The name of the workload whose studies tune it.
        content_hash: Takes the positional arguments of a call.
        adjust: Takes all keywords and the call's own, and mends what a smaller number of devices has broken.
    """

    @functools.wraps(function)
    def call(*arguments: Any, tuned: Studies | None = None, db: Db = None, **given: Any) -> R:
        refuse_idle_db(tuned, db)
        if tuned is None:
            return function(*arguments, **given)
        content = functools.cache(lambda: content_hash(*arguments))
        studies = _read_or_recall(tuned, db, workload, given)
        keywords = studies.keywords(studies.winners(lambda _: content()), given, content)
        return function(*arguments, **(adjust(keywords, given) if adjust else keywords))

    call.__module__ = f"autotune.{workload}"  # where pickle finds it
    call.__doc__ = documented(function)
    call.__signature__ = signature_with_tuned(function)  # type: ignore[attr-defined]
    return call


def _read_or_recall(studies: Studies, db: Db, workload: str, keywords: Mapping[str, Any]) -> Tuned:
    """A lookup can cost more than a repeated call, so it is kept while its files and this process's devices stay."""
    path, names = locate(db).path, tuple(os.fspath(study) for study in _as_list(studies))
    hardware = tuple((key, keywords[key]) for key in ("device", "devices", "launcher") if key in keywords)
    if path is None or not all(isinstance(value, str | int) for _, value in hardware):
        return Tuned(studies, db, workload, keywords)
    files = [os.stat(file) for file in (str(path), *names) if os.path.isfile(file)]
    if any(time.time() - file.st_mtime < _SETTLED_SECONDS for file in files):
        return Tuned(studies, db, workload, keywords)
    versions = tuple((file.st_ino, file.st_size, file.st_mtime_ns) for file in files)
    return _kept(names, path, workload, hardware, (versions, os.getcwd(), frozenset(os.sched_getaffinity(0))))


@functools.lru_cache(maxsize=32)
def _kept(
    studies: tuple[str, ...], db: Path, workload: str, hardware: tuple[tuple[str, Any], ...], state: Hashable
) -> Tuned:
    return Tuned(studies, db, workload, dict(hardware))


def documented(original: object) -> str:
    """The docstring of a library's function or class, followed by that of `tuned=` and `db=`."""
    return f"{inspect.getdoc(original)}\n\n{_ARGUMENTS}"


def signature_with_tuned(function: Callable[..., Any]) -> inspect.Signature:
    """The signature that `help` shows for `function`, with the keywords of `Resources`, `tuned=` and `db=`."""
    signature = inspect.signature(function)
    defaults = vars(Resources()) | {"tuned": None, "db": None}
    added = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=each) for name, each in defaults.items()]
    return signature.replace(parameters=sorted([*signature.parameters.values(), *added], key=lambda each: each.kind))


def refuse_idle_db(tuned: Studies | None, db: Db) -> None:
    """Raises BadInput for a database without a study, which would otherwise leave the defaults in force unnoticed."""
    if tuned is None and db is not None:
        raise BadInput("db= says where to find the studies of tuned=, and there are none; add tuned=NAME")


def _as_list(studies: object) -> list[str | os.PathLike[str]]:
    found: list[Any] = list(studies) if isinstance(studies, list | tuple) else [studies]
    for study in found:
        if not isinstance(study, str | os.PathLike):
            cure = "; pass a winner's parameters as keywords, with **" if isinstance(study, Mapping) else ""
            raise BadInput(
                f"tuned= takes a study's file or name, or a list of them, not a {type(study).__name__}{cure}"
            )
    return found
