"""The [function] table, which `tune` fills from its arguments of the same names."""

from typing import Any

from pydantic import Field

from workloads.support.user_input import Table

HELPERS = ("setup", "reference")


class FunctionTable(Table):
    """What makes a function's inputs and checks its result. Each is a function, or names one as "module:name"."""

    setup: Any = None
    reference: Any = None
    tolerance: float | None = Field(None, ge=0, lt=1)
    absolute_tolerance: float = Field(0.0, ge=0)
