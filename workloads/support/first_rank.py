"""Work that one rank does for its whole team."""

from collections.abc import Callable
from typing import TypeVar

from runners.rank import Rank
from workloads.errors import BadInput, Infeasible, ProgramFailed

T = TypeVar("T")


def on_first_rank(rank: Rank, function: Callable[[], T]) -> T:
    """Calls `function` on rank 0 while the others sleep, and returns its result on every rank. All ranks call it.

    BadInput, Infeasible and ProgramFailed are raised on every rank too, so that the team lives on.
    """
    result: T | Exception | None = None
    if rank.index == 0:
        try:
            result = function()
        except (BadInput, Infeasible, ProgramFailed) as error:
            result = error
    result = rank.gather(result)[0]
    if isinstance(result, Exception):
        raise result
    return result  # type: ignore[return-value]
