"""JSON values for whatever a [problem] table may hold when it comes from Python.

`str` would not do. It abbreviates large arrays, lists a set in the order of its hashes, and shows addresses, so it
makes different problems look alike, and one problem look different in each process.
"""

import hashlib
import inspect
import json
import re
from collections.abc import Callable, Mapping, Set
from typing import Any

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_DIGEST_CHARACTERS = 32


def json_value(value: Any, *, opens_objects: bool = True) -> Any:
    """Returns a JSON value for `value` that is the same in every process, and differs where the content does.

    JSON values stay as they are, and NumPy's numbers become Python's. An array is a short text with its shape and a
    hash. A function or a class is its name.

    Args:
        value: Anything.
        opens_objects: Whether an object with no text of its own gets a hash of its attributes beside its type's name.
            Objects among those attributes get none, since they may refer to each other.
    """

    def inner(each: Any) -> Any:
        return json_value(each, opens_objects=opens_objects)

    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [inner(each) for each in value]
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, Mapping):
        if all(isinstance(key, int | float) for key in value):
            return {key: inner(each) for key, each in value.items()}
        return {key if isinstance(key, str) else _text(inner(key)): inner(each) for key, each in value.items()}
    if isinstance(value, Set):
        return sorted(map(inner, value), key=_text)
    if inspect.isroutine(value) or inspect.isclass(value):
        return f"<{value.__name__.strip('<>')}>"
    if hasattr(value, "tocoo"):  # SciPy's sparse matrices
        entries = value.tocoo()
        return f"<sparse array {value.shape} {_digest(inner([entries.row, entries.col, entries.data]))}>"
    if hasattr(value, "__array__"):
        return _array(value, inner)
    text, addresses = _ADDRESS.subn("", str(value))
    if addresses and opens_objects and hasattr(value, "__dict__"):
        return f"<{type(value).__name__} {_digest(json_value(vars(value), opens_objects=False))}>"
    return text


def _array(value: Any, inner: Callable[[Any], Any]) -> Any:
    """Takes an array or a scalar of NumPy, torch, CuPy or pandas."""
    import numpy as np  # only now, since a lookup of winners loads this module

    try:
        array = np.asarray(value)
    except (TypeError, RuntimeError):  # it is on a GPU, has gradients, or has a type that NumPy lacks
        array = np.asarray(value.tolist())
    if array.ndim == 0:
        item = array.item()
        return item if isinstance(item, str | int | float) else str(item)
    content = array.tolist() if array.dtype.hasobject else array.tobytes()
    return f"<{array.dtype} array {array.shape} {_digest(inner(content))}>"


def _text(plain: Any) -> str:
    return json.dumps(plain, sort_keys=True)


def _digest(plain: Any) -> str:
    return hashlib.sha256(_text(plain).encode()).hexdigest()[:_DIGEST_CHARACTERS]
