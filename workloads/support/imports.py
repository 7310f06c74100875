"""Which files some Python code imports, found by reading it and not by running it."""

import ast
import importlib.util
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

OUR_PACKAGES = ("autotune", "runners", "search_spaces", "workloads")  # their kernel versions speak for them
_SITE_FOLDERS = ("site-packages", "dist-packages")

Module = tuple[str, Path]  # its dotted name, and its file


def imported_modules(start: Iterable[Module], search_path: Sequence[str] | None = None) -> set[Module]:
    """Returns the modules `start` and all that they import, also inside functions and through each other.

    The standard library and this project are left out. An installed module is listed, but its imports are not
    followed. Modules are looked for in `search_path`, or by default wherever this process would find them.
    """
    found: set[Module] = set()
    looked_for: set[str] = set()
    waiting = list(start)
    while waiting:
        module = name, file = waiting.pop()
        if module in found or name.partition(".")[0] in OUR_PACKAGES or _is_standard(file):
            continue
        found.add(module)
        if file.suffix == ".py" and site_folder(file) is None:
            for imported in set(_import_statements(name, file)) - looked_for:
                looked_for.add(imported)
                waiting.extend(find_modules(imported, search_path))
    return found


def find_modules(name: str, search_path: Sequence[str] | None = None) -> Iterator[Module]:
    """Yields what `import a.b.c` would run: a, a.b and a.b.c, as far as they exist and have files."""
    top, *inner = name.split(".")
    spec: ModuleSpec | None = None
    with suppress(ImportError, ValueError):  # raised for a module that was made in memory
        spec = importlib.util.find_spec(top) if search_path is None else PathFinder.find_spec(top, search_path)
    name = top
    while spec is not None:
        if spec.origin and Path(spec.origin).is_file():
            yield name, Path(spec.origin)
        if not inner or spec.submodule_search_locations is None:
            return
        # By its last name alone, since a namespace package asks for its parent, which may not have been imported.
        spec = PathFinder.find_spec(inner[0], list(spec.submodule_search_locations))
        name += f".{inner.pop(0)}"


def site_folder(file: Path) -> Path | None:
    """Returns the folder of installed packages that holds `file`, or None for a file of the user's own."""
    return next((folder for folder in file.parents if folder.name in _SITE_FOLDERS), None)


def _is_standard(file: Path) -> bool:
    return file.is_relative_to(sysconfig.get_path("stdlib")) and site_folder(file) is None


def _import_statements(name: str, file: Path) -> Iterator[str]:
    """Yields the absolute names that a module imports. `from a import b` gives a.b, since b may be a module."""
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):  # the trial that imports it reports the cause
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside a package
                parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{parent}.{alias.name}" for alias in node.names)
