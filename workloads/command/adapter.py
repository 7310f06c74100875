"""The command workload."""

import itertools
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, ClassVar

from runners.hardware import Hardware
from runners.hardware.affinity import Affinity
from runners.meters import Meter, team_metrics
from runners.programs.run import ProgramResult, describe_exit, run_program
from runners.rank import Rank
from runners.worker.team_rank import team_affinity
from search_spaces.parameters import Config
from workloads.command import KERNEL_VERSION
from workloads.command.build import SharedOutput, build_privately
from workloads.command.named_files import NamedFiles, output_names
from workloads.command.output import end_of_output, has_json_line, printed_metrics
from workloads.command.problem import read_table
from workloads.command.template import Template
from workloads.contract import Description, Effort, Inputs, Metric, Sample, Workload, fingerprint
from workloads.errors import BadInput, ProgramFailed
from workloads.support.first_rank import on_first_rank
from workloads.support.user_input import file_digest

BUILD_DIR = "build_dir"
_SHELL_OPERATOR = re.compile(r"&&|\|\|?|<|[12&]?>>?(&[12])?")


class CommandWorkload(Workload):
    """Any program, run with no shell. A JSON object on its last line of output gives its metrics."""

    kernel_version = KERNEL_VERSION
    example: ClassVar[Mapping[str, Any]] = {"command": [sys.executable, "-c", "print()"]}

    def __init__(self, problem: Mapping[str, Any], folder: Path) -> None:
        super().__init__(problem, folder)
        table = read_table(problem)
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
        self._files = NamedFiles(table, self._cwd, folder)
        self._check_program("build" if self._build else "command")
        if self._build and "/" not in str(table.command[0]):  # one with a path may be still to be built
            self._check_program("command")
        users = [_names([*words, *self._env.values()]) for words in (self._build, self._words)]
        outputs = output_names([str(word) for word in table.build or ()])
        is_private = all(BUILD_DIR in names for names in users) and all(BUILD_DIR in name for name in outputs)
        self._shared_output = None if is_private else SharedOutput(self._cwd)
        self.fingerprint = fingerprint(problem, [file_digest(file) for file in self._files.inputs()])
        self.code_files = [*self._files.programs_on_path(), *self._files.imports_of_scripts()]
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
        before = self._files.modification_times()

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
        printed = printed_metrics(finished)
        warnings = [f"the command never sees {name}; put {{{name}}} into a word or into env" for name in unused]
        warnings += [
            f'no shell reads the {key}, so its program gets {word} as an argument; for a shell, use ["sh", "-c", "…"]'
            for key, word in self._operators
        ]
        warnings += sorted(self._shared_output.warnings if self._shared_output else ())
        warnings += [
            f"the command writes {file.name}, whose content is part of the study's identity, so a rerun may not "
            "resume; name it after -o or --output, or inside the program"
            for file, _ in self._files.modification_times() - before
        ]
        if not printed and has_json_line(finished):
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
            outputs = [self._cwd / name for name in output_names(words)]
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
            raise ProgramFailed(message, end_of_output(finished), finished.status)
        return finished

    def _check_program(self, key: str) -> None:
        program, search = (self._build if key == "build" else self._words)[0].fill({}), self._env.get("PATH")
        if program is None or search is not None:
            return
        local = self._cwd / program
        if not shutil.which(local if "/" in program else program):
            cure = "check its path and that it is executable"
            if " " in program:
                cure = f"give each word of the {key} as a text of its own"
            elif "/" not in program and (os.path.isfile(local) or self._files.is_built(local)):
                cure = f"write ./{program}, or name its interpreter first"
            raise BadInput(f"[problem] {key}: there is no program {program!r}; {cure}")


def _names(templates: Iterable[Template]) -> list[str]:
    return list(dict.fromkeys(name for template in templates for name in template.names))


def _filled(templates: Iterable[Template], values: Config) -> list[str]:
    return [word for template in templates if (word := template.fill(values)) is not None]


def _always_make(flags: str) -> str:
    """Adds -B to a value of MAKEFLAGS, whose first word may be letters with no dash."""
    return f"B{flags}" if re.match(r"[A-Za-z]+(\s|$)", flags) else f"B {flags}".strip()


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
