"""The command workload."""

import itertools
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from runners.hardware import Hardware
from runners.hardware.affinity import Affinity
from runners.meters import Meter, team_metrics
from runners.programs.run import ProgramResult, describe_exit, run_program
from runners.rank import Rank
from runners.worker.team_rank import team_affinity
from search_spaces.parameters import Config
from workloads.command import KERNEL_VERSION
from workloads.command.build import SharedOutput, build_privately, is_binary
from workloads.command.template import Template
from workloads.contract import Description, Effort, Inputs, Metric, Sample, Workload, fingerprint
from workloads.errors import BadInput, ProgramFailed
from workloads.support.first_rank import on_first_rank
from workloads.support.imports import imported_modules
from workloads.support.user_input import Table, file_digest, parse_table

BUILD_DIR = "build_dir"
_SHOWN_CHARACTERS = 2000
_OUTPUT_OPTION = re.compile(r"of|--?(o|out|output)([-_]?(file|path|json|csv))?")
_SHELL_WORD = re.compile(r"""[^\s;&|()<>'"`]+""")
_SHELL_OPERATOR = re.compile(r"&&|\|\|?|<|[12&]?>>?(&[12])?")


class ProblemTable(Table):
    command: list[str | int | float] = Field(min_length=1)
    build: list[str | int | float] | None = Field(None, min_length=1)
    env: dict[str, str | int | float] = Field(default_factory=dict)
    cwd: str = "."
    warm_up: bool = True


class CommandWorkload(Workload):
    """Any program, run with no shell. A JSON object on its last line of output gives its metrics."""

    kernel_version = KERNEL_VERSION
    example: ClassVar[Mapping[str, Any]] = {"command": [sys.executable, "-c", "print()"]}

    def __init__(self, problem: Mapping[str, Any], folder: Path) -> None:
        super().__init__(problem, folder)
        for key, example in (("command", '["python", "bench.py"]'), ("build", '["make", "TILE={tile}"]')):
            if isinstance(problem.get(key), str):
                raise BadInput(f"[problem] {key} is a list of words, since no shell reads it: {example}")
        _check_env(problem.get("env", {}))
        table = parse_table(ProblemTable, problem, "[problem]")
        self._words = [Template(str(word)) for word in table.command]
        self._env = {name: Template(str(value)) for name, value in table.env.items()}
        self._build = [Template(str(word)) for word in table.build or ()]
        self._names = _names([*self._words, *self._env.values(), *self._build])
        self._supplied = ("seed", BUILD_DIR) if self._build else ("seed",)
        if "seed" in _names(self._build):
            raise BadInput(
                "[problem] build runs once for all the seeds, so it cannot have {seed}; give that to command"
            )
        self._cwd = folder / Path(table.cwd).expanduser()
        if not os.path.isdir(self._cwd):
            raise BadInput(f"[problem] cwd = {table.cwd!r}: there is no folder {self._cwd}")
        if unusable := [name for name in table.env if not name or "=" in name]:
            raise BadInput(f"[problem] env cannot have a variable called {unusable[0]!r}")
        self._check_program("build" if self._build else "command")
        if self._build and "/" not in str(table.command[0]):  # one with a path may be still to be built
            self._check_program("command")
        users = [_names([*words, *self._env.values()]) for words in (self._build, self._words)]
        outputs = _outputs([str(word) for word in table.build or ()])
        is_private = all(BUILD_DIR in names for names in users) and all(BUILD_DIR in name for name in outputs)
        self._shared_output = None if is_private else SharedOutput(self._cwd)
        self.fingerprint = fingerprint(problem, [file_digest(file) for file in self._named_files()])
        self.code_files = [*self._programs_on_path(table), *self._imports_of_scripts()]
        self._warms_up = table.warm_up
        self._warmed_up: set[str] = set()  # the configurations that have run in this worker
        self._operators = [
            (key, word)
            for key, words in (("command", table.command), ("build", table.build or ()))
            for word in map(str, words)
            if _SHELL_OPERATOR.fullmatch(word)
        ]

    def describe(self, hardware: Hardware) -> Description:
        return Description(
            knobs={},
            metrics={
                "seconds": Metric("timing", help="the program's wall time, unless it prints its own"),
                "peak_memory_bytes": Metric("timing", pool="max", help="resident, of its largest process"),
                "joules": Metric("timing", help="of a whole run of 0.5 s or more, where the devices report it"),
            },
            objective="seconds",
            ranks=sum(device.host == hardware.device.host for device in hardware.devices),
            required=[name for name in self._names if name not in self._supplied],
            takes_extra=lambda pinned: True,
            extra_metrics=True,
            snippet="parameters = {best}",
        )

    def measure(self, rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample:
        affinity = team_affinity(rank)  # the other ranks only hold their devices for the program, and meter them
        values = {"seed": inputs.entropy, **config}
        if self._build:
            if BUILD_DIR in config:
                raise BadInput(f"{{{BUILD_DIR}}} is the build's folder; give the parameter {BUILD_DIR} another name")
            values[BUILD_DIR] = str(self._build_folder(config))
        words, env = _filled(self._words, values), self._filled_env(values)
        unused = [name for name in config if name not in self._names]
        _refuse_unfilled(unused, [*words, *env.values(), *_filled(self._build, values)])
        before = self._modification_times()

        with ExitStack() as built:

            def get_ready() -> None:
                if self._build:
                    built.enter_context(self._built(config, words, affinity))
                if self._warms_up and fingerprint(config) not in self._warmed_up:
                    self._run("command", words, env, affinity)  # it fills the program's caches, and the system's
                    self._warmed_up.add(fingerprint(config))

            on_first_rank(rank, get_ready)
            with Meter(rank) as meter:
                finished = on_first_rank(rank, lambda: self._run("command", words, env, affinity))
            energy = {name: value for name, value in team_metrics(rank, meter).items() if name == "joules"}
        if rank.index:
            return Sample({})
        measured = {"seconds": finished.seconds, "peak_memory_bytes": finished.peak_memory_bytes} | energy
        printed = _printed_metrics(finished.stdout, _end_of_output(finished))
        warnings = [f"the command never sees {name}; put {{{name}}} into a word or into env" for name in unused]
        warnings += [
            f'no shell reads the {key}, so its program gets {word} as an argument; for a shell, use ["sh", "-c", "…"]'
            for key, word in self._operators
        ]
        warnings += sorted(self._shared_output.warnings if self._shared_output else ())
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

    def _filled_env(self, values: Config) -> dict[str, str]:
        return {name: text for name, template in self._env.items() if (text := template.fill(values)) is not None}

    def _build_folder(self, config: Config) -> Path:
        """Configurations that give the build the same words and variables have the same folder."""
        if self.scratch_folder is None:  # it is used without the tuner
            temporary = self._temporary = tempfile.TemporaryDirectory()
            self.scratch_folder = Path(temporary.name)
        values = {**config, BUILD_DIR: ""}
        return self.scratch_folder / fingerprint(_filled(self._build, values), self._filled_env(values))[:16]

    @contextmanager
    def _built(self, config: Config, command: Sequence[str], affinity: Affinity | None) -> Iterator[None]:
        """Has the output of this configuration's build in place while the block runs."""
        folder = self._build_folder(config)
        values = {**config, BUILD_DIR: str(folder)}
        words, env = _filled(self._build, values), self._filled_env(values)
        # Make goes by the times of files, so after a mere change of flags it would keep another build's output.
        env.setdefault("MAKEFLAGS", _always_make(os.environ.get("MAKEFLAGS", "")))

        def build() -> None:
            self._run("build", words, env, affinity)

        if self._shared_output is None:
            build_privately(folder, build)
            yield
        else:
            outputs = [self._cwd / name for name in _outputs(words)]
            with self._shared_output.in_place(folder, build, outputs, [self._cwd / word for word in command]):
                yield

    def _run(self, key: str, words: Sequence[str], env: Mapping[str, str], affinity: Affinity | None) -> ProgramResult:
        try:
            finished = run_program(words, env, self._cwd, affinity=affinity)
        except OSError as error:
            raise ProgramFailed(f"{words[0]} cannot be started: {error.strerror or error}", "") from None
        if finished.status:
            errors = finished.stderr.strip().splitlines()
            if key == "build":  # a compiler's first error is the cause, and its last line a summary
                errors = [line for line in errors if "error" in line.lower()][:1] or errors
            reason = f": {errors[-1][:200]}" if errors else ""
            message = f"the {key} {describe_exit(finished.status)}{reason}"
            raise ProgramFailed(message, _end_of_output(finished), finished.status)
        return finished

    def _check_program(self, key: str) -> None:
        program, search = (self._build if key == "build" else self._words)[0].fill({}), self._env.get("PATH")
        if program is None or search is not None:
            return
        if not shutil.which(self._cwd / program if "/" in program else program):
            cure = "check its path and that it is executable"
            if " " in program:
                cure = f"give each word of the {key} as a text of its own"
            elif "/" not in program and (os.path.isfile(self._cwd / program) or self._is_built(self._cwd / program)):
                cure = f"write ./{program}, or name its interpreter first"
            raise BadInput(f"[problem] {key}: there is no program {program!r}; {cure}")

    def _named_files(self) -> Iterator[Path]:
        """Yields the files that the command and the build name, except their output, which every run changes."""
        words = [template.fill({}) or "" for template in (*self._words, *self._env.values(), *self._build)]
        for previous, word in itertools.pairwise(["", *words]):
            option, _, value = word.rpartition("=")  # also --input=FILE
            if not _OUTPUT_OPTION.fullmatch(option or previous):
                files = (self._cwd / name for name in dict.fromkeys((word, value)))
                yield from (file for file in files if os.path.isfile(file) and not self._is_built(file))

    def _is_built(self, file: Path) -> bool:
        """Returns whether the build names `file` as its output, or may have made it, as any local binary."""
        if not self._build:
            return False
        words, path = [template.fill({}) or "" for template in self._build], os.path.normpath(file)
        if path in (os.path.normpath(self._cwd / name) for name in _outputs(words)):
            return True
        is_local = any(Path(path).is_relative_to(os.path.normpath(each)) for each in (self._cwd, self.folder))
        return is_local and is_binary(file)

    def _programs_on_path(self, table: ProblemTable) -> Iterator[Path]:
        """Yields the programs on PATH that any word names, since one may follow `mpirun` or stand in a script."""
        path = str(table.env.get("PATH", os.environ.get("PATH", os.defpath)))
        search = os.pathsep.join(str(self._cwd / folder) for folder in path.split(os.pathsep))
        words = [word for text in (*table.command, *(table.build or ())) for word in _SHELL_WORD.findall(str(text))]
        outputs = {word for option, word in itertools.pairwise(words) if _OUTPUT_OPTION.fullmatch(option)}
        for word in set(words) - outputs:
            program = None if "/" in word else shutil.which(word, path=search)
            if program and os.access(program, os.R_OK) and not self._is_built(Path(program)):
                yield Path(program)

    def _imports_of_scripts(self) -> Iterator[Path]:
        """Yields the modules that the command's Python scripts import from their own folders."""
        for script in self._named_files():
            if script.suffix == ".py":
                modules = imported_modules([("__main__", script)], [str(script.resolve().parent)])
                yield from (file for _, file in modules if file != script)

    def _modification_times(self) -> set[tuple[Path, int]]:
        return {(file, file.stat().st_mtime_ns) for file in self._named_files()}


def _names(templates: Iterable[Template]) -> list[str]:
    return list(dict.fromkeys(name for template in templates for name in template.names))


def _filled(templates: Iterable[Template], values: Config) -> list[str]:
    return [word for template in templates if (word := template.fill(values)) is not None]


def _outputs(words: Sequence[str]) -> set[str]:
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


def _always_make(flags: str) -> str:
    """Adds -B to a value of MAKEFLAGS, whose first word may be letters with no dash."""
    return f"B{flags}" if re.match(r"[A-Za-z]+(\s|$)", flags) else f"B {flags}".strip()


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
