"""The [problem] table of a command."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from pydantic import Field

from workloads.errors import BadInput
from workloads.support.user_input import Table, parse_table


class ProblemTable(Table):
    """The keys of [problem], with their defaults."""

    command: list[str | int | float] = Field(min_length=1)
    build: list[str | int | float] | None = Field(None, min_length=1)
    env: dict[str, str | int | float] = Field(default_factory=dict)
    cwd: str = "."
    warm_up: bool = True


def read_table(problem: Mapping[str, Any]) -> ProblemTable:
    """Returns the checked table, or raises BadInput."""
    for key, example in (("command", '["python", "bench.py"]'), ("build", '["make", "TILE={tile}"]')):
        if isinstance(problem.get(key), str):
            raise BadInput(f"[problem] {key} is a list of words, since no shell reads it: {example}")
    _check_env(problem.get("env", {}))
    return parse_table(ProblemTable, problem, "[problem]")


def _check_env(env: Any) -> None:
    """Raises BadInput without quoting a value, as the table's own check would. It may be a secret."""
    if not isinstance(env, Mapping):
        raise BadInput('[problem] env is a table of variables, as in env = { OMP_NUM_THREADS = "4" }')
    for name, value in env.items():
        if isinstance(value, bool) or not isinstance(value, str | Real):
            raise BadInput(f"[problem] env: the value of {name} should be a text or a number; put it in quotes")
