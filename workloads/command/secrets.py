"""Keeping the values of a command's `env` out of everything that is stored or shown. They are often tokens."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from workloads.command.template import Template

# A shorter value, such as the 4 of OMP_NUM_THREADS, is in a program's output by chance more often than not.
SHORTEST_SECRET = 4
_HIDDEN = re.compile(r"<hidden [0-9a-f]{12}>")


def is_hidden(value: object) -> bool:
    """Whether `value` is the mark that stands for a value in a stored study."""
    return isinstance(value, str) and _HIDDEN.fullmatch(value) is not None


def without_secrets(problem: Mapping[str, Any]) -> dict[str, Any]:
    """`problem` with a hash in place of each `env` value that has no placeholder. Doing it twice changes nothing."""
    if not (values := _secret_values(problem)):
        return dict(problem)
    return {**problem, "env": {**problem["env"], **{name: _hidden(name, value) for name, value in values.items()}}}


def scrub(text: str, problem: Mapping[str, Any]) -> str:
    """`text`, such as a program's output, with the variable's name in place of each secret value of `problem`."""
    names = {}
    for name, value in _secret_values(problem).items():
        # Output is kept by the line, so each line of a value such as a private key counts as a secret of its own.
        for line in (Template(value).fill({}) or "").splitlines():
            if len(line.strip()) >= SHORTEST_SECRET:
                names[line.strip()] = name
    if not names:
        return text
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(longest_first, lambda found: f"<hidden {names[found[0]]}>", text)


def _secret_values(problem: Mapping[str, Any]) -> dict[str, str]:
    env = problem.get("env")
    if not isinstance(env, Mapping):
        return {}
    return {name: str(value) for name, value in env.items() if not is_hidden(value) and not Template(str(value)).names}


def _hidden(name: str, value: str) -> str:
    digest = hashlib.sha256(f"{name}={value}".encode(errors="backslashreplace")).hexdigest()
    return f"<hidden {digest[:12]}>"
