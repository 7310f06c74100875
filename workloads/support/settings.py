"""A kernel's parameters, each declared once as a field of its `Settings`.

The declaration gives the check of a library's keyword, its line in `help()`, and the `Knob` that a study tunes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import Field, field, replace
from typing import Any, ClassVar, Literal, Self

from runners.hardware import Hardware
from search_spaces.parameters import Choice, Integer, Parameter, PowerOfTwo, Real, Value
from workloads.contract import Knob
from workloads.errors import BadInput, suggest

DEVICES = Integer(1, 2**16)


def parameter(
    default: Value | None,
    allowed: Parameter,
    text: str,
    *,
    suggested: Parameter | None = None,
    searched: bool | Literal["cpu", "gpu"] = True,
    when: str | None = None,
    changes_answer: bool = False,
    implies: Mapping[str, Value] | None = None,
) -> Any:
    """Declares a field of a `CheckedSettings`. A kernel's description.py fits it to the hardware where needed.

    Args:
        default: None leaves the value to the kernel.
        allowed: What a library call or a study may ask for.
        text: The help that `autotune workloads` and the library's docstring show.
        suggested: What "auto" means in a study. By default, all that is allowed.
        searched: Whether a study with no [parameters] table searches it, or the one kind of device on which it does.
        when: An expression over other parameters, without which this one has no effect.
        changes_answer: True unless it changes only the speed. It is then searched only where a study names it.
        implies: Other parameters' defaults where a study or a library call names this one.
    """
    knob = Knob(
        default, suggested or allowed, allowed, when=when, help=text, changes_answer=changes_answer, implies=implies
    )
    return field(default=default, metadata={"knob": knob, "searched": False if changes_answer else searched})


class CheckedSettings:
    """The base of a frozen dataclass whose fields are made by `parameter`. Making one raises BadInput for a bad value.

    Attributes:
        declared: Each parameter's declaration, in the order of the fields.
        allowed: Each parameter's allowed values.
    """

    declared: ClassVar[Mapping[str, Knob]]
    allowed: ClassVar[Mapping[str, Parameter]]
    _searched: ClassVar[Mapping[str, bool | str]]

    def __init_subclass__(cls) -> None:
        fields = {name: each.metadata for name, each in vars(cls).items() if isinstance(each, Field)}
        cls.declared = {name: each["knob"] for name, each in fields.items()}
        cls.allowed = {name: each["knob"].allowed for name, each in fields.items()}
        cls._searched = {name: each["searched"] for name, each in fields.items()}

    def __post_init__(self) -> None:
        for name, allowed in self.allowed.items():
            value = getattr(self, name)
            if value is not None or self.declared[name].default is not None:
                object.__setattr__(self, name, checked_value(name, value, allowed))

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        """Returns the settings of these keywords. Raises BadInput for an unknown name or a bad value."""
        refuse_unknown(parameters, cls.allowed)
        implied = {key: value for name in parameters for key, value in (cls.declared[name].implies or {}).items()}
        return cls(**{**implied, **parameters})

    @classmethod
    def knobs(cls, hardware: Hardware) -> dict[str, Knob]:
        """Returns the declarations as the knobs of a study on `hardware`."""
        here = (True, hardware.device.kind)
        return {name: replace(knob, searched=cls._searched[name] in here) for name, knob in cls.declared.items()}


def devices_knob(hardware: Hardware) -> Knob:
    """Returns the knob that sets how many of the hardware's devices measure."""
    return Knob(1, Integer(1, len(hardware.devices)), DEVICES, searched=True, help="GPUs, or CPU cores")


def idle(knob: Knob) -> Knob:
    """Returns the knob for a problem or hardware on which it has no effect."""
    return replace(knob, when=f"false and ({knob.when})" if knob.when else "false")


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    """Raises BadInput, with the nearest spelling, if one of `names` is not `known`."""
    if unknown := sorted({*names} - {*known}):
        raise BadInput(f"there is no parameter {unknown[0]!r}; {suggest(unknown[0], known)}")


def checked_value(name: str, value: Any, allowed: Parameter) -> Any:
    """Returns `value` as Python's own type, so that 1e6 and NumPy's scalars are welcome. Raises BadInput."""
    if isinstance(allowed, Choice):
        if value not in allowed:
            raise BadInput(f"{name} cannot be {value!r}; {suggest(str(value), map(str, allowed.values))}")
        return allowed.values[allowed.values.index(value)]
    if value not in allowed:
        kind = {Integer: "a whole number", PowerOfTwo: "a power of two", Real: "a number"}[type(allowed)]
        raise BadInput(f"{name} must be {kind} from {allowed.low:,} to {allowed.high:,}, not {value!r}")
    return float(value) if isinstance(allowed, Real) else int(value)
