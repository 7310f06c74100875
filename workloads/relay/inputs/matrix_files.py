"""Matrices and priors in SciPy's and NumPy's files, MacKay's alist, or plain numbers. Nothing is unpickled."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csc_array, load_npz

from workloads.errors import BadInput, suggest
from workloads.relay.inputs.matrices import MAX_SIDE, binary_matrix
from workloads.support.user_input import MAX_FILE_BYTES, read_text, reading

MAX_TEXT_BYTES = 2**27
_ARRAY_FILE = re.compile(r"(.*\.np[yz])(?::(.+))?", re.IGNORECASE)  # and the name of an array in it
_REMARK = re.compile(r"#.*|^\s*%.*")


def read_matrix(path: Path, alist_order: str | None = None) -> csc_array:
    """Returns the matrix in an .npz or .npy file, in the array `name` of `file.npz:name`, or else in an alist file.

    Raises:
        BadInput: The file cannot be read, or holds no matrix of zeros and ones within the limits.
    """
    matrix = _read_array(path) if _ARRAY_FILE.fullmatch(path.name) else _read_alist(path, alist_order)
    return binary_matrix(matrix, str(path))


def read_priors(path: Path) -> Any:
    """Returns the array in a file that is named as for `read_matrix`, or else the numbers of a text file.

    Raises BadInput.
    """
    if _ARRAY_FILE.fullmatch(path.name):
        return _read_array(path)
    return _read_numbers(path, "priors are in .npy or .npz, or are plain numbers such as 0.01")


def _read_array(address: Path) -> Any:
    match = _ARRAY_FILE.fullmatch(address.name)
    assert match is not None
    path, key = address.with_name(match[1]), match[2]
    with reading(path), path.open("rb") as stream:
        try:
            loaded = np.load(stream, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else _from_archive(loaded, path, key)
        except (BadInput, OSError):
            raise
        except Exception as error:  # damage shows in zipfile, zlib, NumPy or SciPy, as a dozen kinds of error
            # NumPy's own message for a pickle suggests loading it.
            reason = "it is no such file, or holds pickled objects" if "pickle" in str(error) else str(error)
            raise BadInput(
                f"{path} cannot be read as arrays of numbers ({reason}); "
                "save a sparse matrix with scipy.sparse.save_npz, and a dense one with numpy.savez or numpy.save"
            ) from None


def _from_archive(archive: Any, path: Path, key: str | None) -> Any:
    if (size := sum(member.file_size for member in archive.zip.infolist())) > MAX_FILE_BYTES:
        raise BadInput(f"{path} unpacks to {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}; save it as sparse")
    if key is None and {"format", "shape", "data"} <= set(archive.files):
        matrix = load_npz(path)
        if hasattr(matrix, "check_format"):  # SciPy's conversions trust the indices
            matrix.check_format(full_check=True)
        return matrix
    if key is None and len(archive.files) > 1:
        raise BadInput(
            f"{path} holds the arrays {', '.join(archive.files)}; name one, as in '{path.name}:{archive.files[0]}'"
        )
    if not archive.files:
        raise BadInput(f"{path} holds no arrays; check that it was saved whole")
    if key is not None and key not in archive.files:
        raise BadInput(f"{path} has no array {key!r}; {suggest(key, archive.files)}")
    return archive[key or archive.files[0]]


def _read_alist(path: Path, order: str | None) -> coo_array:
    """Reads an alist: two sizes, their largest weights, all weights, then each column's and row's places from 1.

    MacKay gives the columns first, and many programs give the rows first. Zeros only pad the lists.
    """
    numbers = _read_numbers(path, "a matrix is in .npz or .npy, or in an alist file, which holds only whole numbers")

    def fault(reason: str) -> BadInput:
        return BadInput(f"{path} is not a whole alist file: {reason}")

    wrong = numbers[(numbers < 0) | (numbers > MAX_SIDE) | (numbers != np.rint(numbers))]
    if len(wrong):
        raise fault(f"it holds {wrong[0]:g}; its numbers must be whole, and from 0 to {MAX_SIDE:,}")
    whole = numbers.astype(np.int64)
    if len(whole) < 4 or not whole[:2].all() or len(whole) < 4 + whole[:2].sum():
        raise fault("it must begin with its two sizes, their largest weights, and a weight for each column and row")
    first, second = whole[:2].tolist()
    weights, places = np.split(whole[4:], [first + second])
    places = places[places > 0] - 1
    if len(places) != weights.sum():
        raise fault(
            f"its weights add up to {weights.sum():,}, and it lists {len(places):,} places; "
            "it needs the lists of both the columns and the rows, counted from 1"
        )
    owners, half = np.repeat(np.arange(first + second), weights), weights[:first].sum()
    pairs = np.column_stack([places[:half], owners[:half]])
    mirrored = np.column_stack([owners[half:] - first, places[half:]])
    if not np.array_equal(pairs[np.lexsort(pairs.T)], mirrored[np.lexsort(mirrored.T)]):
        raise fault("the lists of its columns and those of its rows describe different matrices; write it again")
    if order is None and first <= second:
        raise BadInput(
            f"{path} begins with the sizes {first} and {second}, and programs differ on which is the number of "
            f'columns; add alist_order = "rows" for {first} rows of {second} columns, or "columns" for the transpose'
        )
    matrix = coo_array((np.ones(half, np.int32), tuple(pairs.T)), shape=(second, first))
    return matrix.T if order == "rows" else matrix


def _read_numbers(path: Path, cure: str) -> NDArray[np.float64]:
    rows = [np.empty(0)]
    for number, line in enumerate(read_text(path, MAX_TEXT_BYTES).split("\n"), 1):
        try:
            rows.append(np.array(_REMARK.sub("", line).split(), np.float64))
        except ValueError:
            raise BadInput(
                f"{path}, line {number} ({line.strip()[:60]!r}), is not numbers with spaces between them: {cure}. "
                "Start a remark with #"
            ) from None
    return np.concatenate(rows)
