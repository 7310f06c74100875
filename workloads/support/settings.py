"""What the three kernels' settings share: a table of allowed values, and the check against it."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

from search_spaces.parameters import Choice, Integer, Parameter, PowerOfTwo, Real
from workloads.errors import BadInput, suggest


class CheckedSettings:
    """The base of a frozen dataclass, with an entry in `allowed` for each field. A default of None may be kept."""

    allowed: ClassVar[Mapping[str, Parameter]]

    def __post_init__(self) -> None:
        for name, allowed in self.allowed.items():
            if (value := getattr(self, name)) is not None or getattr(type(self), name) is not None:
                object.__setattr__(self, name, _checked(name, value, allowed))

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        refuse_unknown(parameters, cls.allowed)
        return cls(**parameters)


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted({*names} - {*known}):
        raise BadInput(f"there is no parameter {unknown[0]!r}; {suggest(unknown[0], known)}")


def _checked(name: str, value: Any, allowed: Parameter) -> Any:
    """As a plain Python value, so that NumPy's scalars are welcome and equal settings hash alike."""
    if isinstance(allowed, Choice):
        if value not in allowed:
            raise BadInput(f"{name} cannot be {value!r}; {suggest(str(value), map(str, allowed.values))}")
        return allowed.values[allowed.values.index(value)]
    if value not in allowed:
        kind = {Integer: "a whole number", PowerOfTwo: "a power of two", Real: "a number"}[type(allowed)]
        raise BadInput(f"{name} must be {kind} from {allowed.low:,} to {allowed.high:,}, not {value!r}")
    return float(value) if isinstance(allowed, Real) else int(value)
