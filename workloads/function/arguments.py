"""A function's inputs: which of them each callable takes, and the same values for every call."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, Self

from workloads.errors import BadInput, suggest
from workloads.function.arrays import is_array, restorer

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class FunctionCall:
    """A callable, with the names of the inputs that it gets by position and by keyword."""

    function: Callable[..., Any]
    positional: Sequence[str]
    keywords: Sequence[str]

    @property
    def names(self) -> list[str]:
        return [*self.positional, *self.keywords]

    def arguments(self, inputs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        return [inputs[name] for name in self.positional], {name: inputs[name] for name in self.keywords}


class Arguments:
    """The problem's keys and what `setup` made of them, by name.

    Attributes:
        call: How the tuned function takes them.
        warnings: Sentences about inputs that cannot be put back as they were.
    """

    def __init__(self, call: FunctionCall, values: Mapping[str, Any]) -> None:
        self.call = call
        self.warnings: list[str] = []
        self._values = values
        self._restorers = {id(array): restorer(array) for array in arrays_in(values)}

    @classmethod
    def of(cls, function: Callable[..., Any], setup: Callable[..., Any] | None, problem: Mapping[str, Any]) -> Self:
        """Calls `setup`. A mapping that it returns gives keywords, and a tuple or one value the first arguments."""
        if setup is None:
            return cls(FunctionCall(function, [], list(problem)), problem)
        made = setup(**{key: value for key, value in problem.items() if takes(setup, key)})
        if made is None or isinstance(made, Mapping):
            positional, inputs = [], dict(made or {})
            refuse_unknown(inputs, {"the function": function}, "setup returns a mapping, which gives keywords, but ")
        else:
            values = made if isinstance(made, tuple) else (made,)
            positional = _positional_names(function, len(values))
            inputs = dict(zip(positional, values, strict=True))
        named = [key for key in problem if key in _named(function)]
        keywords = [name for name in dict.fromkeys([*inputs, *named]) if name not in positional]
        return cls(FunctionCall(function, positional, keywords), {**problem, **inputs})

    def fresh(self) -> dict[str, Any]:
        """Returns the inputs as they were made, whatever an earlier call has done to them."""
        memo = {key: restored() for key, restored in self._restorers.items()}  # deepcopy takes these as they are
        return {name: self._copy(name, value, memo) for name, value in self._values.items()}

    def call_of_reference(self, reference: Callable[..., Any]) -> FunctionCall:
        """Matches the reference's arguments to the inputs by name, or else by place. Raises BadInput."""
        given, parameters = self.call, _parameters(reference)
        if parameters is None:
            return dataclasses.replace(given, function=reference)
        positional: list[str] = []
        keywords: list[str] = []
        for place, each in enumerate(parameters):
            if each.kind is each.VAR_POSITIONAL:
                positional += given.positional[place:]
            elif each.kind is each.VAR_KEYWORD:
                keywords += [name for name in given.keywords if name not in (*positional, *keywords)]
            elif each.name in self._values:
                is_next = each.kind in _POSITIONAL and len(positional) == place
                (positional if is_next else keywords).append(each.name)
            elif each.default is each.empty:
                if each.kind not in _POSITIONAL or place >= len(given.positional):
                    raise BadInput(
                        f"reference needs {each.name!r}, but it gets only the problem's keys and what setup makes, "
                        f"and no parameter; {suggest(each.name, self._values)}"
                    )
                positional.append(given.positional[place])
        return FunctionCall(reference, positional, keywords)

    def _copy(self, name: str, value: Any, memo: dict[int, Any]) -> Any:
        if id(value) in memo:
            return memo[id(value)]
        if callable(value):  # a kernel or a model, which holds compiled code
            return value
        try:
            if not hasattr(value, "__del__"):  # a handle, which each copy would free
                return copy.deepcopy(value, memo)
        except Exception:  # copying runs the object's own code
            pass
        warning = f"the input {name} cannot be copied, so a call that changes it changes it for all later calls"
        self.warnings = list(dict.fromkeys([*self.warnings, warning]))
        return value


def arrays_in(value: Any) -> Iterator[Any]:
    """Yields the arrays in `value`, through mappings, lists, tuples and dataclasses."""
    if is_array(value):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            if not isinstance(inner, int | float | str):
                yield from arrays_in(inner)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from arrays_in([getattr(value, field.name) for field in dataclasses.fields(value)])


def takes(function: Callable[..., Any], keyword: str) -> bool:
    """Returns whether `function` accepts `keyword`, or may do so for all that is known."""
    parameters = _parameters(function)
    return parameters is None or any(each.kind is each.VAR_KEYWORD or each.name == keyword for each in parameters)


def refuse_unknown(keys: Collection[str], functions: Mapping[str, Callable[..., Any]], context: str = "") -> None:
    """Raises BadInput for a key that none of the `functions` takes. They are keyed by what the message calls them."""
    for key in keys:
        if not any(takes(function, key) for function in functions.values()):
            known = [name for function in functions.values() for name in _named(function)]
            subject = f"{' and '.join(functions)} {'takes' if len(functions) == 1 else 'take'}"
            raise BadInput(f"{context}{subject} no argument {key!r}; {suggest(str(key), known)}")


def refuse_unsupplied(setup: Callable[..., Any], problem: Mapping[str, Any]) -> None:
    """Raises BadInput if `setup` needs an argument that the problem lacks."""
    for each in _parameters(setup) or ():
        if each.default is each.empty and each.kind not in _VARIADIC and each.name not in problem:
            raise BadInput(
                f"setup needs {each.name!r}, but it gets only the problem's keys, and no parameter; "
                f"add {each.name} to the problem or the sweep"
            )


def _positional_names(function: Callable[..., Any], count: int) -> list[str]:
    parameters = _parameters(function)
    names = [each.name for each in parameters or () if each.kind in _POSITIONAL][:count]
    takes_any = parameters is None or any(each.kind is each.VAR_POSITIONAL for each in parameters)
    if len(names) < count and not takes_any:
        raise BadInput(
            f"setup returns {count} by position, and the function takes {len(names)} that way; "
            "put the inputs first among its arguments, or return a mapping of keywords"
        )
    return names + [f"argument {place + 1}" for place in range(len(names), count)]


def _named(function: Callable[..., Any]) -> list[str]:
    return [each.name for each in _parameters(function) or () if each.kind not in _VARIADIC]


def _parameters(function: Callable[..., Any]) -> list[Parameter] | None:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # compiled code may have no signature
        return None
