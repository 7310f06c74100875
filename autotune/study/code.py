"""A digest of the user's code that a study measures: equal in every process for the same code, and new after an edit.

A function or class that can be imported counts as its module's file, with everything that this file imports. One that
a script or a notebook defines counts as its bytecode and the values that it refers to, so that the rest of the script
may change. A plain pickle would not do for that: it holds paths, line numbers, random ids and sets in their hash order.
"""

import dis
import hashlib
import json
import pickle
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from importlib.util import resolve_name
from operator import attrgetter
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import cloudpickle

from autotune.study.recipe import FUNCTION, Recipe
from workloads.contract import Workload, fingerprint
from workloads.function.table import HELPERS
from workloads.registry import BUILT_IN
from workloads.support.imports import Module, find_modules, imported_modules, site_folder
from workloads.support.user_code import load_module
from workloads.support.user_input import file_digest

# What Python itself keeps in a class, which says where the class stands or how it has been used.
_BOOKKEEPING = ("__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl")


@dataclass(frozen=True)
class CodeDigest:
    """A hash of the measured code, and when that code was last edited."""

    digest: str
    last_edit: float  # of the user's own files and programs, in seconds since the epoch


def code_of(
    given: Any, recipe: Recipe, workload: Workload, function_table: Mapping[str, Any] | None = None
) -> CodeDigest | None:
    """Returns the code behind the workload that a study gave as `given`; None for a built-in one that runs no other.

    A function's code includes the setup and the reference of its `function_table`.
    """
    modules: set[Module] = set()
    in_memory = ""
    if not isinstance(given, str):
        in_memory = _digest((given, sorted(recipe.problem.items())), modules, {})
    elif given not in BUILT_IN:
        if not _is_json(recipe.problem):  # it comes from Python, and may hold functions
            in_memory = _digest(sorted(recipe.problem.items()), modules, {})
        loaded = [sys.modules[base.__module__] for base in type(workload).__mro__ if base.__module__ in sys.modules]
        if ":" in given:
            loaded.append(load_module(given, recipe.folder))
        modules.update(module for each in loaded for module in _modules_behind(each))
    if helpers := {role: helper for role in HELPERS if (helper := (function_table or {}).get(role)) is not None}:
        in_memory += _digest(helpers, modules, {})
        for helper in helpers.values():
            if isinstance(helper, str):
                modules.update(_modules_behind(load_module(helper, recipe.folder)))
    if isinstance(given, str) and recipe.name == FUNCTION:  # its name is no other part of the identity
        in_memory += given.rpartition(":")[2]
    modules = imported_modules(modules)
    files = {file for _, file in modules} | set(map(Path, workload.code_files))
    if not files and not in_memory:
        return None
    digest = fingerprint(in_memory, sorted((file.name, file_digest(file)) for file in files), _installed(modules))
    return CodeDigest(digest, max((file.stat().st_mtime for file in files if site_folder(file) is None), default=0.0))


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value)
    except TypeError:
        return False
    return True


def _installed(modules: set[Module]) -> list[str]:
    """Returns the hashes that pip recorded for every file of the installed packages among `modules`."""
    packages = {(name.partition(".")[0], folder) for name, file in modules if (folder := site_folder(file))}
    starts = tuple(f"{package}/" for package, _ in packages)
    distributions = metadata.distributions(path=list({str(folder) for _, folder in packages}))
    records = (each.read_text("RECORD") or "" for each in distributions)
    rows = (row for record in records if any(start in record for start in starts) for row in record.splitlines())
    return sorted(row for row in rows if row.startswith(starts) and ".pyc," not in row)


def _modules_behind(module: ModuleType) -> Iterator[Module]:
    """Yields a loaded module and the packages above it."""
    yield from find_modules(module.__name__)
    if (file := vars(module).get("__file__")) and Path(file).is_file():
        yield module.__name__, Path(file)


def _digest(value: Any, modules: set[Module], seen: dict[int, tuple[int, Any]]) -> str:
    digest = hashlib.sha256()
    _StablePickler(SimpleNamespace(write=digest.update), modules, seen).dump(value)
    return digest.hexdigest()


class _StablePickler(cloudpickle.Pickler):
    """Writes a pickle that is only ever hashed, and adds to `modules` those that it refers to by name."""

    def __init__(self, file: Any, modules: set[Module], seen: dict[int, tuple[int, Any]]) -> None:
        super().__init__(file, protocol=pickle.HIGHEST_PROTOCOL)
        self._modules = modules
        self._seen = seen  # by id: its number, and the object itself so that the id stays taken
        self._named: set[str] = set()

    def persistent_id(self, value: Any) -> Any:
        """Returns what stands in for `value`, or None to pickle it as usual."""
        kind = type(value)
        if kind in (str, int, float, bool, bytes, tuple, list, dict):
            return None
        if isinstance(value, ModuleType):
            return self._by_name(value)
        if kind is TypeVar:  # its pickle holds a random id
            return repr(value)
        if kind is CodeType:
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        if kind.__module__ == "torch.storage":  # its pickle holds its address
            with warnings.catch_warnings(action="ignore"):  # that the storage class which it pickles is deprecated
                return sys.modules["torch"].ByteTensor(value.untyped().cpu()).numpy()
        if callable(value) and (public := _public_name(value)):
            module, name = public
            return self._by_name(module), name
        is_compiled = str(kind.__module__).startswith("numba.") and hasattr(value, "py_func")
        if not (is_compiled or isinstance(value, FunctionType | type | set | frozenset)):
            return None
        if id(value) in self._seen:  # a function may call itself, and a method may name its class
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        if isinstance(value, set | frozenset):
            return kind.__name__, sorted(map(self._member_of_set, value))
        if is_compiled:
            return value.py_func, value.targetoptions
        if isinstance(value, FunctionType):
            return self._function(value)
        members = {name: member for name, member in vars(value).items() if name not in _BOOKKEEPING}
        return value.__qualname__, value.__bases__, members if value.__module__ != "builtins" else None

    def _by_name(self, module: ModuleType) -> str:
        if module.__name__ not in self._named:
            self._named.add(module.__name__)
            self._modules.update(_modules_behind(module))
        return module.__name__

    def _member_of_set(self, member: Any) -> str:
        if type(member) in (str, int):
            return repr(member)
        return _digest(member, self._modules, self._seen.copy())  # so that the order of the members leaves no trace

    def _function(self, function: FunctionType) -> Any:
        instructions = list(_instructions(function.__code__))
        names = [each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        # An import statement loads its level, then the names after "import", and then imports.
        for level, members, each in zip(instructions, instructions[1:], instructions[2:], strict=False):
            if each.opname == "IMPORT_NAME":
                with suppress(ImportError):
                    name = resolve_name("." * level.argval + each.argval, function.__globals__.get("__package__"))
                    for member in members.argval or ("*",):
                        self._modules.update(find_modules(f"{name}.{member}"))
        used_globals = {name: function.__globals__[name] for name in names if name in function.__globals__}
        defaults = function.__defaults__, function.__kwdefaults__
        return function.__code__, defaults, function.__closure__, used_globals, vars(function)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yields those of `code` and of the functions that it defines."""
    yield from (each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _public_name(value: Any) -> tuple[ModuleType, str] | None:
    """Returns the module and the name by which a function or class can be imported, or None.

    That includes methods such as `random.random`, whose object has another state in every process.
    """
    module_name = getattr(value, "__module__", None) or type(getattr(value, "__self__", None)).__module__
    module = sys.modules.get(str(module_name))
    if module is None or module_name == "__main__":
        return None
    for name in (str(getattr(value, "__qualname__", "")), str(getattr(value, "__name__", ""))):
        with suppress(AttributeError):
            if attrgetter(name)(module) is value:
                return module, name
    return None
