"""The command workload."""

import itertools
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from runners.hardware import Hardware
from runners.hardware.affinity import Affinity
from runners.programs.run import ProgramResult, describe_exit, run_program
from runners.rank import Rank
from runners.worker.team_rank import team_affinity
from search_spaces.parameters import Config
from workloads.command import KERNEL_VERSION
from workloads.command.template import Template
from workloads.contract import Description, Effort, Inputs, Metric, Sample, Workload, fingerprint
from workloads.errors import BadInput, ProgramFailed
from workloads.support.imports import imported_modules
from workloads.support.user_input import Table, file_digest, parse_table

_SHOWN_CHARACTERS = 2000
_OUTPUT_OPTION = re.compile(r"of|--?(o|out|output)([-_]?(file|path|json|csv))?")
_SHELL_WORD = re.compile(r"""[^\s;&|()<>'"`]+""")
_SHELL_OPERATOR = re.compile(r"&&|\|\|?|<|[12&]?>>?(&[12])?")


class ProblemTable(Table):
    command: list[str | int | float] = Field(min_length=1)
    env: dict[str, str | int | float] = Field(default_factory=dict)
    cwd: str = "."
    warm_up: bool = True


class CommandWorkload(Workload):
    """Any program, run with no shell. A JSON object on its last line of output gives its metrics."""

    kernel_version = KERNEL_VERSION
    example: ClassVar[Mapping[str, Any]] = {"command": [sys.executable, "-c", "print()"]}

    def __init__(self, problem: Mapping[str, Any], folder: Path) -> None:
        super().__init__(problem, folder)
        if isinstance(problem.get("command"), str):
            raise BadInput('[problem] command is a list of words, since no shell reads it: ["python", "bench.py"]')
        _check_env(problem.get("env", {}))
        table = parse_table(ProblemTable, problem, "[problem]")
        self._words = [Template(str(word)) for word in table.command]
        self._env = {name: Template(str(value)) for name, value in table.env.items()}
        self._names = list(dict.fromkeys(n for each in (*self._words, *self._env.values()) for n in each.names))
        self._cwd = folder / Path(table.cwd).expanduser()
        if not os.path.isdir(self._cwd):
            raise BadInput(f"[problem] cwd = {table.cwd!r}: there is no folder {self._cwd}")
        if unusable := [name for name in table.env if not name or "=" in name]:
            raise BadInput(f"[problem] env cannot have a variable called {unusable[0]!r}")
        self._check_program()
        self.fingerprint = fingerprint(problem, [file_digest(file) for file in self._named_files()])
        self.code_files = [*self._programs_on_path(table), *self._imports_of_scripts()]
        self._warms_up = table.warm_up
        self._warmed_up: set[str] = set()  # the configurations that have run in this worker
        self._operators = [word for word in map(str, table.command) if _SHELL_OPERATOR.fullmatch(word)]

    def describe(self, hardware: Hardware) -> Description:
        return Description(
            knobs={},
            metrics={
                "seconds": Metric("timing", help="the program's wall time, unless it prints its own"),
                "peak_memory_bytes": Metric("timing", pool="max", help="resident, of its largest process"),
            },
            objective="seconds",
            ranks=sum(device.host == hardware.device.host for device in hardware.devices),
            required=[name for name in self._names if name != "seed"],
            takes_extra=lambda pinned: True,
            extra_metrics=True,
            snippet="parameters = {best}",
        )

    def measure(self, rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample:
        affinity = team_affinity(rank)  # the other ranks only hold their devices for the program
        if rank.index > 0:
            return Sample({})
        values = {"seed": inputs.entropy, **config}
        words = [word for template in self._words if (word := template.fill(values)) is not None]
        env = {name: text for name, template in self._env.items() if (text := template.fill(values)) is not None}
        unused = [name for name in config if name not in self._names]
        _refuse_unfilled(unused, [*words, *env.values()])
        before = self._modification_times()
        if self._warms_up and fingerprint(config) not in self._warmed_up:
            self._run(words, env, affinity)  # it fills the program's compile cache, and the system's file cache
            self._warmed_up.add(fingerprint(config))
        finished = self._run(words, env, affinity)
        measured = {"seconds": finished.seconds, "peak_memory_bytes": finished.peak_memory_bytes}
        printed = _printed_metrics(finished.stdout, _end_of_output(finished))
        warnings = [f"the command never sees {name}; put {{{name}}} into a word or into env" for name in unused]
        warnings += [
            f'no shell reads the command, so its program gets {word} as an argument; for a shell, use ["sh", "-c", "…"]'
            for word in self._operators
        ]
        warnings += [
            f"the command writes {file.name}, whose content is part of the study's identity, so a rerun may not "
            "resume; name it after -o or --output, or inside the program"
            for file, _ in self._modification_times() - before
        ]
        if not printed and re.search(r'^\s*\{".*\}\s*$', finished.stdout[-_SHOWN_CHARACTERS:], re.MULTILINE):
            warnings.append(
                "the command's JSON object is not its last line of output, so it is not read; print it last"
            )
        return Sample(measured | printed, warnings=warnings)

    def _run(self, words: Sequence[str], env: Mapping[str, str], affinity: Affinity | None) -> ProgramResult:
        try:
            finished = run_program(words, env, self._cwd, affinity=affinity)
        except OSError as error:
            raise ProgramFailed(f"{words[0]} cannot be started: {error.strerror or error}", "") from None
        if finished.status:
            errors = finished.stderr.strip().splitlines()
            reason = f": {errors[-1][:200]}" if errors else ""
            message = f"the command {describe_exit(finished.status)}{reason}"
            raise ProgramFailed(message, _end_of_output(finished), finished.status)
        return finished

    def _check_program(self) -> None:
        program, search = self._words[0].fill({}), self._env.get("PATH")
        if program is None or search is not None:
            return
        if not shutil.which(self._cwd / program if "/" in program else program):
            cure = "check its path and that it is executable"
            if " " in program:
                cure = "give each word of the command as a text of its own"
            elif "/" not in program and os.path.isfile(self._cwd / program):
                cure = f"write ./{program}, or name its interpreter first"
            raise BadInput(f"[problem] command: there is no program {program!r}; {cure}")

    def _named_files(self) -> Iterator[Path]:
        """Yields the files that the command names, except its output, which every run changes."""
        words = [template.fill({}) or "" for template in (*self._words, *self._env.values())]
        for previous, word in itertools.pairwise(["", *words]):
            option, _, value = word.rpartition("=")  # also --input=FILE
            if not _OUTPUT_OPTION.fullmatch(option or previous):
                names = dict.fromkeys((word, value))
                yield from (self._cwd / name for name in names if os.path.isfile(self._cwd / name))

    def _programs_on_path(self, table: ProblemTable) -> Iterator[Path]:
        """Any word may be the program that matters, since it may follow `mpirun` or stand in an `sh -c` script."""
        path = str(table.env.get("PATH", os.environ.get("PATH", os.defpath)))
        search = os.pathsep.join(str(self._cwd / folder) for folder in path.split(os.pathsep))
        words = [word for text in table.command for word in _SHELL_WORD.findall(str(text))]
        outputs = {word for option, word in itertools.pairwise(words) if _OUTPUT_OPTION.fullmatch(option)}
        for word in set(words) - outputs:
            if "/" not in word and (program := shutil.which(word, path=search)) and os.access(program, os.R_OK):
                yield Path(program)

    def _imports_of_scripts(self) -> Iterator[Path]:
        """Yields the modules that the command's Python scripts import from their own folders."""
        for script in self._named_files():
            if script.suffix == ".py":
                modules = imported_modules([("__main__", script)], [str(script.resolve().parent)])
                yield from (file for _, file in modules if file != script)

    def _modification_times(self) -> set[tuple[Path, int]]:
        return {(file, file.stat().st_mtime_ns) for file in self._named_files()}


def _check_env(env: Any) -> None:
    """Raises BadInput without quoting a value, as the table's own check would. It may be a secret."""
    if not isinstance(env, Mapping):
        raise BadInput('[problem] env is a table of variables, as in env = { OMP_NUM_THREADS = "4" }')
    for name, value in env.items():
        if isinstance(value, bool) or not isinstance(value, str | Real):
            raise BadInput(f"[problem] env: the value of {name} should be a text or a number; put it in quotes")


def _refuse_unfilled(names: Sequence[str], texts: Sequence[str]) -> None:
    """Raises BadInput for {rate:.2f}, { rate } or {block-size}, which the program would get as they are."""
    for name, text in itertools.product(names, texts):
        if found := re.search(rf"\{{\s*{re.escape(name)}\s*([:!][^{{}}]*)?\}}", text):
            if found[0] != f"{{{name}}}":
                raise BadInput(f"[problem] has {found[0]}, and a placeholder holds a name alone; write {{{name}}}")
            if not name.isidentifier():
                raise BadInput(
                    f"[problem] has {found[0]}, which is no placeholder; use letters, digits and _ in a name"
                )


def _end_of_output(finished: ProgramResult) -> str:
    return "\n".join(text[-_SHOWN_CHARACTERS:].strip() for text in (finished.stdout, finished.stderr)).strip()


def _printed_metrics(stdout: str, output: str) -> dict[str, Any]:
    """Returns the JSON object on the last line, or none. Raises ProgramFailed for a broken one.

    Entries that are no numbers stay in, and count as NaN, so that our figure of that name never stands in for them.
    """
    line = stdout.strip().rpartition("\n")[2].strip().removeprefix("\ufeff")
    if not line.startswith("{"):
        if line.endswith("}") and '"' in stdout:
            raise ProgramFailed("its output ends in part of a JSON object; print the object alone on one line", output)
        return {}
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ProgramFailed(
            f"the last line of its output is not a JSON object ({error}): {line[:200]}", output
        ) from None
