"""Keeping the values of a command's `env` out of everything that is stored or shown. They are often tokens."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from workloads.command.template import Template
from workloads.errors import BadInput

# A shorter value, such as the 4 of OMP_NUM_THREADS, is in a program's output by chance more often than not.
SHORTEST_SECRET = 4
SHORTEST_PART = 8  # of a longer value
_HIDDEN = re.compile(r"<hidden [0-9a-f]{12}>")


def _is_hidden(value: object) -> bool:
    """Returns whether `value` is the mark that stands for a value in a stored study."""
    return isinstance(value, str) and _HIDDEN.fullmatch(value) is not None


def refuse_hidden(problem: Mapping[str, Any]) -> None:
    """Raises BadInput for a study file that was copied from a report, and would give its program the marks."""
    if names := [name for name, value in _env(problem).items() if _is_hidden(value)]:
        raise BadInput(f"[problem] env: a report hides the value of {', '.join(names)}; write the real value back in")


def without_secrets(problem: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `problem` with a hash in place of each `env` value without a placeholder. It is idempotent."""
    if not (values := _secret_values(problem)):
        return dict(problem)
    return {**problem, "env": {**problem["env"], **{name: _hidden(name, value) for name, value in values.items()}}}


def scrub(text: str, problem: Mapping[str, Any]) -> str:
    """Returns `text`, such as a program's output, with the variable's name in place of each secret of `problem`."""
    names = {}
    for name, value in _secret_values(problem).items():
        # Output is kept by the line, so each line of a value such as a private key counts as a secret of its own.
        for line in (Template(value).fill({}) or "").splitlines():
            if len(line.strip()) >= SHORTEST_SECRET:
                names[line.strip()] = name
    if not names:
        return text
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    text = re.sub(longest_first, lambda found: f"<hidden {names[found[0]]}>", text)
    return "\n".join(_without_cut_secrets(line, names) for line in text.split("\n"))


def _without_cut_secrets(line: str, names: Mapping[str, str]) -> str:
    """Hides the end of a secret at the start of a line, and its start at the end, since long output is cut short."""
    for secret, name in names.items():
        for length in range(min(len(secret), len(line)), SHORTEST_PART - 1, -1):
            if line.startswith(secret[-length:]):
                line = f"<hidden {name}>{line[length:]}"
            if line.endswith(secret[:length]):
                line = f"{line[:-length]}<hidden {name}>"
    return line


def _secret_values(problem: Mapping[str, Any]) -> dict[str, str]:
    values = {name: str(value) for name, value in _env(problem).items()}
    return {name: value for name, value in values.items() if not _is_hidden(value) and not Template(value).names}


def _env(problem: Mapping[str, Any]) -> Mapping[str, Any]:
    env = problem.get("env")
    return env if isinstance(env, Mapping) else {}


def _hidden(name: str, value: str) -> str:
    digest = hashlib.sha256(f"{name}={value}".encode(errors="backslashreplace")).hexdigest()
    return f"<hidden {digest[:12]}>"
