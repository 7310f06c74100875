"""Finding the object that a study names as "module:name"."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from workloads.contract import fingerprint
from workloads.errors import BadInput, suggest


def load_object(reference: str, folder: Path) -> Any:
    """Returns the object that `reference` names as "module:name". Raises BadInput where there is none."""
    module, name = load_module(reference, folder), reference.rpartition(":")[2]
    if not hasattr(module, name):
        public = [known for known in vars(module) if not known.startswith("_")]
        raise BadInput(f"{module.__file__} has no {name!r}; {suggest(name, public)}")
    return getattr(module, name)


def load_module(reference: str, folder: Path) -> ModuleType:
    """Returns the module of "module:name", from `folder` or else the installed ones. Raises BadInput if it fails."""
    module_name, _, name = reference.rpartition(":")
    if not module_name or not name:
        raise BadInput(f'{reference!r} should read "module:name"')
    try:
        return _import(module_name.removesuffix(".py"), folder)
    except Exception as error:
        raise BadInput(f"{reference!r} cannot be loaded from {folder}: {type(error).__name__}: {error}") from error


def _import(name: str, folder: Path) -> ModuleType:
    is_path = "/" in name
    stem = folder / Path(name).expanduser() if is_path else folder.joinpath(*name.split("."))
    file = next((file for file in (Path(f"{stem}.py"), stem / "__init__.py") if file.is_file()), None)
    if file is None:
        if is_path:
            raise FileNotFoundError(f"there is no file {stem}.py")
        return importlib.import_module(name)
    # Under a private name, since the user's file may well be called workloads.py.
    private = f"_user_{fingerprint(str(file.resolve()))[:12]}"
    if private not in sys.modules:
        spec = importlib.util.spec_from_file_location(private, file)
        assert spec is not None and spec.loader is not None
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # last: it may import its neighbours, which shadow nothing
        sys.modules[private] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[private]
            raise
    return sys.modules[private]
