"""A command's `build`: run once for each configuration, whose output no other configuration is ever given."""

import fcntl
import hashlib
import json
import os
import re
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO

from runners.worker.caches import cache_folder
from workloads.errors import BadInput, ProgramFailed
from workloads.support.user_input import file_digest

MOST_WATCHED_FILES = 20_000
_DATABASE = re.compile(r".*(\.db|\.sqlite3?|-wal|-shm|-journal)")  # the tuner's own may change during a build
_CURE = "let the build write into {build_dir}, and run the program from there"

Signatures = dict[str, tuple[int, int, int]]  # a file's inode, size and time of change, by its path


def is_binary(file: Path) -> bool:
    """Returns whether `file` is a compiled program, library or object file."""
    try:
        with file.open("rb") as stream:
            return stream.read(4) == b"\x7fELF"
    except OSError:
        return False


def build_privately(folder: Path, build: Callable[[], None]) -> None:
    """Calls `build`, which writes into `folder`, unless any worker of the run has done that to its end."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        done = files.enter_context(folder.with_suffix(".done").open("a+"))
        try:
            _lock(done)
        except OSError:  # a cluster's file system may be mounted without locks
            _lock(files.enter_context(_lock_file(folder.parent).open("a")))
        done.seek(0)
        if not done.read():
            _empty(folder)
            build()
            done.write("done")
            done.flush()


@dataclass
class _Record:
    """What one build left in the working folder."""

    written: dict[str, tuple[int, str]]  # the size and digest of each file that it wrote
    copies: dict[str, str]  # of those that are surely its output, where the copy is kept
    untouched: Signatures


@dataclass
class _FolderState:
    """What all the builds in one working folder have done to it, whichever run they belong to."""

    last: str = ""  # the build whose files are in place
    written: list[str] = field(default_factory=list)
    restored: Signatures = field(default_factory=dict)


class SharedOutput:
    """Builds that write into the working folder, where one configuration's output may replace another's.

    A copy of each build's binaries and named outputs is kept, and put back when its turn comes. No other file is ever
    overwritten, since the user may have written it meanwhile. So where one of those differs, the build runs again.

    Attributes:
        warnings: Sentences on what that has cost so far.
    """

    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd.resolve()
        self.warnings: set[str] = set()

    @contextmanager
    def in_place(
        self, folder: Path, build: Callable[[], None], outputs: Collection[Path], named: Collection[Path]
    ) -> Iterator[None]:
        """Holds a build's files in place, and keeps this host's other builds out until the block ends.

        Args:
            folder: This build's own folder in the run's scratch space.
            build: Runs it.
            outputs: The files that it names as its output.
            named: Other files to watch, which may lie outside the working folder.
        """
        with _lock_file(self._cwd).open("a+") as lock:
            if _lock(lock):
                self.warnings.add(f"trials take turns, since their builds write into one folder; {_CURE}")
            state, record = _read_state(lock), _read_record(folder)
            is_last, state.last = state.last == str(folder), ""
            _write_state(lock, state)  # so that a build that is killed midway leaves none in place
            try:
                if record is None or not self._restore(folder, record, state, is_last):
                    record = self._build(folder, build, {*map(os.path.realpath, outputs)}, named, state)
                state.last = str(folder)
            finally:
                _write_state(lock, state)
            programs = _signatures(path for path in record.copies if is_binary(Path(path)))
            yield
            if _signatures(programs) != programs:  # the lock does not reach other hosts
                raise ProgramFailed(f"the build's output was replaced while the command ran; {_CURE}", "")

    def _restore(self, folder: Path, record: _Record, state: _FolderState, is_last: bool) -> bool:
        """Puts a build's files back. Returns False where only building again is sure to do that."""
        differing = [path for path, content in record.written.items() if _content(path) != tuple(content)]
        if not is_last:
            now = _signatures(path for path in state.written if path in record.untouched)
            unkept = [path for path in now if now[path] != tuple(record.untouched[path])]
            unkept += [path for path in differing if path not in record.copies and not _has_grown(path, record)]
            if unkept or not (record.copies or any(folder.iterdir())):
                reason = f"other builds change {Path(unkept[0]).name}" if unkept else "its output is not found"
                self.warnings.add(f"the build runs again at each change of configuration, since {reason}; {_CURE}")
                return False
        for path in record.copies.keys() & differing:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).unlink(missing_ok=True)
            shutil.copy(record.copies[path], path)
            state.restored |= _signatures([path])
        return True

    def _build(
        self, folder: Path, build: Callable[[], None], outputs: set[str], named: Collection[Path], state: _FolderState
    ) -> _Record:
        for path, signature in _signatures(state.restored).items():
            if signature == tuple(state.restored[path]):  # a build tool would take it for the output of its last run
                os.unlink(path)
        state.restored = {}
        folder.with_suffix(".json").unlink(missing_ok=True)
        copies = folder.with_suffix(".copies")
        _empty(folder)
        _empty(copies)
        watched = {*outputs, *map(os.path.realpath, named)}
        before = _signatures([*self._files(), *watched])
        try:
            build()
        finally:
            files = list(self._files())
            after = _signatures([*files, *watched])
            written = [path for path in after if after[path] != before.get(path)]
            state.written = sorted({*written, *(path for path in state.written if path in after)})
        untouched = {path: signature for path, signature in after.items() if signature == before.get(path)}
        record = _Record({path: _content(path) for path in written}, {}, untouched)
        if len(files) < MOST_WATCHED_FILES:
            for place, path in enumerate(path for path in written if path in outputs or is_binary(Path(path))):
                record.copies[path] = shutil.copy(path, str(copies / str(place)))
        folder.with_suffix(".json").write_text(json.dumps(asdict(record)))
        return record

    def _files(self) -> Iterator[str]:
        """Yields the working folder's files, up to MOST_WATCHED_FILES. Hidden folders are left out."""
        left = MOST_WATCHED_FILES
        for parent, folders, names in os.walk(self._cwd):
            folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
            names = [name for name in names if not _DATABASE.fullmatch(name)][:left]
            yield from (os.path.join(parent, name) for name in names)
            left -= len(names)
            if not left:
                return


def _lock_file(folder: Path) -> Path:
    """Returns the file on this host's own disk that stands for `folder`."""
    return cache_folder("builds") / hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]


def _lock(file: IO[str]) -> bool:
    """Locks `file` until it is closed or this process ends. Returns whether that meant waiting."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        fcntl.flock(file, fcntl.LOCK_EX)
        return True
    return False


def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)


def _signatures(paths: Iterable[str]) -> Signatures:
    found = {}
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode):
                found[path] = status.st_ino, status.st_size, status.st_ctime_ns
    return found


def _content(path: str) -> tuple[int, str]:
    try:
        return os.path.getsize(path), file_digest(Path(path))
    except (OSError, BadInput):
        return -1, ""


def _has_grown(path: str, record: _Record) -> bool:
    """Returns whether the file is a log, to which later builds have only added."""
    size, digest = record.written[path]
    try:
        with open(path, "rb") as stream:
            return size > 0 and hashlib.sha256(stream.read(size)).hexdigest() == digest
    except OSError:
        return False


def _read_record(folder: Path) -> _Record | None:
    try:
        return _Record(**json.loads(folder.with_suffix(".json").read_text()))
    except (OSError, ValueError):  # there is none, or its writer was killed
        return None


def _read_state(lock: IO[str]) -> _FolderState:
    lock.seek(0)
    try:
        return _FolderState(**json.load(lock))
    except ValueError:
        return _FolderState()


def _write_state(lock: IO[str], state: _FolderState) -> None:
    lock.truncate(0)
    lock.write(json.dumps(asdict(state)))
    lock.flush()
