"""`help()` is enough to use any public name."""

import dataclasses
import inspect
import re
from functools import cached_property
from types import ModuleType

import pytest

import autotune

OUR_PACKAGES = ("autotune", "runners", "search_spaces", "workloads")


def is_ours(value):
    return value.__module__.partition(".")[0] in OUR_PACKAGES


def public_names(module):
    """Yields the dotted name and value of each public class and function, through the three libraries too."""
    for name in module.__all__:
        value = getattr(module, name)
        if isinstance(value, ModuleType):
            yield from public_names(value)
        elif callable(value):
            yield f"{module.__name__}.{name}", value


def public_members(kind):
    """Yields the public methods and properties of `kind`, less the hooks that Optuna or sinter define and call."""
    ours = {name for base in kind.__mro__ if is_ours(base) for name in vars(base) if not name.startswith("_")}
    hooks = {name for base in kind.__mro__ if not is_ours(base) for name in vars(base)}
    for name in sorted(ours - hooks):
        member = getattr(kind, name)
        if inspect.isroutine(member) or isinstance(member, property | cached_property):
            yield name, member


def arguments(function):
    return [name for name in inspect.signature(function).parameters if name not in ("self", "cls") and name[0] != "_"]


def unexplained(names, docstring):
    """Returns the names that neither head an entry, as in "low, high: The ends", nor stand in backticks."""
    heads = " ".join(re.findall(r"^\s+([\w*, ]+):(?: |$)", docstring, re.MULTILINE))
    explained = {*re.findall(r"\w+", heads), *re.findall(r"`\**(\w+)", docstring)}
    return [name for name in names if name not in explained]


def gaps(name, value):
    """Yields a line for everything about `value` that `help()` leaves out."""
    docstring = inspect.getdoc(value) or ""
    if not docstring or docstring.startswith(f"{name.rpartition('.')[2]}("):  # a dataclass's stand-in
        yield f"{name} has no docstring"
    names = []
    if inspect.isclass(value):
        if inspect.isfunction(value.__init__):
            names = arguments(value.__init__)
            docstring += "\n" + (inspect.getdoc(value.__init__) or "")
        if dataclasses.is_dataclass(value):
            names += [field.name for field in dataclasses.fields(value) if not field.name.startswith("_")]
        for member_name, member in public_members(value):
            yield from gaps(f"{name}.{member_name}", member)
    elif callable(value):
        names = arguments(value)
    for argument in unexplained(dict.fromkeys(names), docstring):
        yield f"{name} does not explain {argument}"


PUBLIC = dict(public_names(autotune))


@pytest.mark.parametrize("name", PUBLIC)
def test_help_explains_every_argument_field_and_method(name):
    assert list(gaps(name, PUBLIC[name])) == []


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if inspect.isfunction(value)])
def test_help_gives_a_functions_result_and_errors(name):
    function = PUBLIC[name]
    assert "Raises" in inspect.getdoc(function)
    if inspect.signature(function).return_annotation is not None:
        assert "Returns" in inspect.getdoc(function)


def test_what_is_left_out_is_found():
    @dataclasses.dataclass
    class Box:
        """A box of some height.

        Attributes:
            width: In metres.
        """

        __module__ = "autotune"
        width: float
        height: float

        def fill(self, water, sand):
            """Pours `water` in."""

        def empty(self): ...

    assert list(gaps("Box", Box)) == [
        "Box.empty has no docstring",
        "Box.fill does not explain sand",
        "Box does not explain height",
    ]
