"""The files that a command and its build name, which are part of a study's identity, and those that they write."""

import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from workloads.command.build import is_binary
from workloads.command.problem import ProblemTable
from workloads.command.template import Template
from workloads.support.imports import imported_modules

_OUTPUT_OPTION = re.compile(r"of|--?(o|out|output)([-_]?(file|path|json|csv))?")
_SHELL_WORD = re.compile(r"""[^\s;&|()<>'"`]+""")


class NamedFiles:
    """Finds the files in the words of a `table`, whose programs run in `cwd` for a study in `folder`."""

    def __init__(self, table: ProblemTable, cwd: Path, folder: Path) -> None:
        self._table, self._cwd, self._folder = table, cwd, folder
        self._build = _fixed_words(table.build or ())
        self._words = [*_fixed_words(table.command), *_fixed_words(table.env.values()), *self._build]

    def inputs(self) -> Iterator[Path]:
        """Yields the files that the command and the build name, except their output, which every run changes."""
        for previous, word in itertools.pairwise(["", *self._words]):
            option, _, value = word.rpartition("=")  # also --input=FILE
            if not _OUTPUT_OPTION.fullmatch(option or previous):
                files = (self._cwd / name for name in dict.fromkeys((word, value)))
                yield from (file for file in files if os.path.isfile(file) and not self.is_built(file))

    def is_built(self, file: Path) -> bool:
        """Returns whether the build names `file` as its output, or may have made it, as any local binary."""
        if not self._build:
            return False
        path = os.path.normpath(file)
        if path in (os.path.normpath(self._cwd / name) for name in output_names(self._build)):
            return True
        is_local = any(Path(path).is_relative_to(os.path.normpath(each)) for each in (self._cwd, self._folder))
        return is_local and is_binary(file)

    def programs_on_path(self) -> Iterator[Path]:
        """Yields the programs on PATH that any word names, since one may follow `mpirun` or stand in a script."""
        table = self._table
        path = str(table.env.get("PATH", os.environ.get("PATH", os.defpath)))
        search = os.pathsep.join(str(self._cwd / folder) for folder in path.split(os.pathsep))
        words = [word for text in (*table.command, *(table.build or ())) for word in _SHELL_WORD.findall(str(text))]
        outputs = {word for option, word in itertools.pairwise(words) if _OUTPUT_OPTION.fullmatch(option)}
        for word in set(words) - outputs:
            program = None if "/" in word else shutil.which(word, path=search)
            if program and os.access(program, os.R_OK) and not self.is_built(Path(program)):
                yield Path(program)

    def imports_of_scripts(self) -> Iterator[Path]:
        """Yields the modules that the command's Python scripts import from their own folders."""
        for script in self.inputs():
            if script.suffix == ".py":
                modules = imported_modules([("__main__", script)], [str(script.resolve().parent)])
                yield from (file for _, file in modules if file != script)

    def modification_times(self) -> set[tuple[Path, int]]:
        """Returns each of the `inputs` with the time of its last change."""
        return {(file, file.stat().st_mtime_ns) for file in self.inputs()}


def _fixed_words(words: Iterable[object]) -> list[str]:
    """Returns the words as a program gets them, with "" for each that holds a placeholder."""
    return [Template(str(word)).fill({}) or "" for word in words]


def output_names(words: Sequence[str]) -> set[str]:
    """Returns the names after -o, --output= and the like, also inside an `sh -c` script."""
    found = set()
    for split in (words, [word for text in words for word in _SHELL_WORD.findall(text) or [""]]):
        for previous, word in itertools.pairwise(["", *split]):
            option, _, value = word.rpartition("=")
            if _OUTPUT_OPTION.fullmatch(previous):
                found.add(word)
            elif _OUTPUT_OPTION.fullmatch(option):
                found.add(value)
    return found
