"""What the reference gave, and which part of a call is compared with it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from workloads.errors import BadInput, WrongAnswer
from workloads.function.arguments import Arguments, arrays_in
from workloads.function.arrays import waiter
from workloads.function.comparison import Incomparable, Tolerance, default_tolerance, plain
from workloads.function.table import FunctionTable

_EXACT = Tolerance(0.0)


class Reference:
    """Runs the reference once. Raises BadInput where that leaves nothing to compare."""

    def __init__(self, table: FunctionTable, arguments: Arguments) -> None:
        call, inputs = arguments.call_of_reference(table.reference), arguments.fresh()
        self._before = _comparable({name: inputs[name] for name in arguments.call.names})
        positional, keywords = call.arguments(inputs)
        waiter()(inputs)
        result = table.reference(*positional, **keywords)
        waiter()(result)
        try:
            self._result = plain(result)
        except Incomparable as error:
            raise BadInput(f"reference returns a {error}, which cannot be compared; return its arrays") from None

        shared = [name for name in self._before if name in call.names]
        written = self._changed(inputs, shared)
        if (result is None and not written) or (isinstance(result, Mapping | tuple) and not result):
            raise BadInput("reference returns nothing and changes no input of the function; return the right result")
        returned = {id(result), *map(id, arrays_in(result))}
        kept = shared if result is None else [name for name in written if id(inputs[name]) not in returned]
        self._after = {name: plain(inputs[name]) for name in kept}
        self._outputs = [name for name in self._before if name not in call.names and list(arrays_in(inputs[name]))]
        # The types of the problem decide, and not those that a configuration returns, which could excuse itself.
        typed = [*arrays_in([inputs, result]), *arrays_in(self._result)]
        relative = default_tolerance(typed) if table.tolerance is None else table.tolerance
        self._tolerance = Tolerance(relative, table.absolute_tolerance)

    def check(self, result: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Raises WrongAnswer unless a call's `result`, and the `inputs` as it left them, match the reference's.

        Returns the entries of a mapping that the reference's lacks. Those are the function's own metrics.
        """
        expected, metrics = self._result, {}
        pairs = [(inputs[name], value, name) for name, value in self._after.items()]
        if isinstance(result, Mapping) and isinstance(expected, dict | None):
            metrics = {key: value for key, value in result.items() if key not in (expected or {})}
            result = {key: value for key, value in result.items() if key not in metrics} or None
        if expected is not None:
            pairs += self._in_arguments(inputs) if result is None else [(result, expected, "the result")]
        for actual, right, name in pairs:
            try:
                difference = self._tolerance.difference(plain(actual), right, name)
            except Incomparable as error:
                difference = f"{name} holds a {error}, which cannot be compared; return arrays and numbers, or nothing"
            if difference:
                raise WrongAnswer(difference)
        return metrics

    def _in_arguments(self, inputs: Mapping[str, Any]) -> list[tuple[Any, Any, str]]:
        """Pairs what the reference returned with the arguments that a function without a result has written."""
        expected = self._result
        if isinstance(expected, dict) and expected.keys() <= self._before.keys():
            return [(inputs[name], value, name) for name, value in expected.items()]
        names = self._outputs or self._changed(inputs, [name for name in self._before if name not in self._after])
        if len(names) == 1:
            return [(inputs[names[0]], expected, names[0])]
        if not names:
            raise WrongAnswer("it returned nothing and changed no input, and the reference has a result")
        is_tuple = isinstance(expected, list) or (isinstance(expected, np.ndarray) and expected.ndim == 1)
        if is_tuple and len(expected) == len(names):
            return [(inputs[name], plain(value), name) for name, value in zip(names, expected, strict=True)]
        raise WrongAnswer(
            f"it returned nothing, and any of {', '.join(names)} may hold its result; return the result, "
            f"or let the reference name it, as in {{{names[-1]!r}: …}}"
        )

    def _changed(self, inputs: Mapping[str, Any], names: list[str]) -> list[str]:
        return [name for name in names if _EXACT.difference(plain(inputs[name]), self._before[name], name)]


def _comparable(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Returns copies of the inputs, leaving out streams, handles and the like."""
    copies = {}
    for name, value in inputs.items():
        with suppress(Incomparable):
            copies[name] = plain(value)
    return copies
