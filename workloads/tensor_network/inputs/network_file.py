"""cotengra's JSON networks, with the user's arrays or seeded random ones."""

import json
import math
import re
import zipfile
import zlib
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np

from workloads.errors import BadInput
from workloads.support.user_input import read_text, reading
from workloads.tensor_network.network import MAX_ELEMENTS, MAX_TENSORS, Network, Term, check_output, checked


def read_json(path: Path, *keys: str) -> dict[str, Any]:
    """Returns the JSON object in a file. Raises BadInput unless there is one that has all the `keys`."""
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        cure = "write plain JSON, with no comments or trailing commas"
        if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
            cure = "is the file cut short?"
        raise BadInput(f"{path} line {error.lineno} is not JSON ({error.msg}); {cure}") from None
    except RecursionError:
        raise BadInput(f"{path} is nested too deeply to be a network or a tree") from None
    if missing := [key for key in keys if not isinstance(content, dict) or key not in content]:
        raise BadInput(f"{path} has no {missing[0]!r}; it should be an object with the keys {', '.join(keys)}")
    return content


def read_terms(terms: Any, where: str) -> list[Term]:
    """Returns lists of indices as texts, which they are as keys of a JSON object. Raises BadInput, naming `where`."""
    if not isinstance(terms, list) or not all(
        isinstance(term, list | str) and all(type(index) in (str, int) for index in term) for term in terms
    ):
        raise BadInput(f'{where} should hold lists of index names, such as ["a", "b"]')
    return [tuple(map(str, term)) for term in terms]


def read_network(path: Path, arrays: Path | None, seed: int) -> Network:
    """Reads a JSON network with the `arrays` of an .npz file, or else random ones from `seed`. Raises BadInput."""
    content = read_json(path, "inputs", "output", "size_dict")
    inputs = read_terms(content["inputs"], f"{path}: inputs")
    [output] = read_terms([content["output"]], f"{path}: output")
    if not 0 < len(inputs) <= MAX_TENSORS:
        raise BadInput(f"{path} has {len(inputs):,} tensors; give 1 to {MAX_TENSORS:,}")
    listed = content["size_dict"] if isinstance(content["size_dict"], dict) else {}
    sizes: dict[Hashable, int] = {}
    for index in (index for term in inputs for index in term):
        size = listed.get(index)
        if type(size) not in (int, float) or not 1 <= size <= MAX_ELEMENTS or size % 1:  # type: ignore[operator]
            raise BadInput(f"{path}: size_dict gives {size!r} for index {index!r}; give 1 to {MAX_ELEMENTS:,}")
        sizes[index] = int(size)  # type: ignore[arg-type]
    shapes = [tuple(sizes[index] for index in term) for term in inputs]
    elements = sum(map(math.prod, shapes))
    if elements > MAX_ELEMENTS or max(map(len, shapes)) > 52:
        raise BadInput(
            f"{path}: the tensors need {8 * elements:,} bytes of memory and up to {max(map(len, shapes))} indices "
            f"each, and the limits are {8 * MAX_ELEMENTS:,} and 52"
        )
    given = _read_arrays(arrays, shapes) if arrays else None
    try:
        check_output(output, sizes)
        rng = np.random.default_rng(seed)
        # Mostly positive, so that the value is well conditioned; normalised, so that it is near 1.
        random = (rng.uniform(-0.5, 2.5, shape) / math.sqrt(math.prod(shape)) for shape in shapes)
        return checked(inputs, output, given or list(random))
    except BadInput as error:
        raise BadInput(f"{path}{f' with {arrays}' if arrays else ''}: {error}") from None


def _read_arrays(path: Path, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    """Returns the arrays in the order of the numbers that end their names (arr_0, arr_1, …), or else as saved."""
    with reading(path, 16 * MAX_ELEMENTS), path.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file)
            names = archive.files
            numbered = [re.fullmatch(r"(\D*)(\d+)", name) for name in names]
            if all(numbered) and len({found[1] for found in numbered if found}) == 1:
                names = sorted(names, key=lambda name: int(re.sub(r"\D", "", name)))
            arrays = [np.asarray(archive[name]) for name in names]
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise BadInput(f"{path} cannot be read ({error}); write it with numpy.savez(file, *arrays)") from None
    if len(arrays) != len(shapes):
        raise BadInput(f"{path} holds {len(arrays)} arrays, and the network has {len(shapes)} tensors")
    for position, (name, array, shape) in enumerate(zip(names, arrays, shapes, strict=True)):
        if array.shape != shape:
            raise BadInput(f"{path}: {name} has shape {array.shape}, and tensor {position} needs {shape}")
    return arrays
