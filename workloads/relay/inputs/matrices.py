"""A user's own matrices and priors, checked, as a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import stim
from numpy.typing import NDArray
from scipy.sparse import csc_array, issparse, vstack

from workloads.errors import BadInput
from workloads.relay.inputs.model import Model
from workloads.support.stim_formats import MAX_DETECTORS, MAX_OBSERVABLES

MAX_SIDE = MAX_DETECTORS  # the rows or the columns of a matrix
MAX_ONES = 2**23  # so that two matrices, written as an error model, keep within that format's limit


def binary_matrix(given: Any, name: str) -> csc_array:
    """Returns a copy of a dense or sparse matrix of 0 and 1, which messages call `name`.

    Raises BadInput for any other.
    """
    matrix: Any = given if issparse(given) else _numbers(given, name)
    if matrix.ndim != 2:
        raise BadInput(f"{name} has the shape {matrix.shape}; give a matrix, with a column for each error")
    if max(matrix.shape) > MAX_SIDE:
        raise BadInput(f"{name} has the shape {matrix.shape}, and the limit is {MAX_SIDE:,} rows or columns")
    if (ones := matrix.nnz if issparse(matrix) else np.count_nonzero(matrix)) > MAX_ONES:
        raise BadInput(f"{name} has {ones:,} entries that are not zero, and the limit is {MAX_ONES:,}")
    if issparse(matrix):
        entries = matrix.tocoo(copy=True)
        entries.sum_duplicates()
        entries.eliminate_zeros()
        rows, columns, values = entries.row, entries.col, entries.data
    else:
        rows, columns = np.nonzero(matrix)
        values = matrix[rows, columns]
    wrong = np.flatnonzero(values != 1)
    if len(wrong):
        at = wrong[0]
        raise BadInput(
            f"{name} holds {values[at]} in row {rows[at]}, column {columns[at]}; "
            "give only 0 and 1, and reduce sums modulo 2"
        )
    places = rows.astype(np.int32), columns.astype(np.int32)
    return csc_array((np.ones(len(values), np.uint8), places), shape=matrix.shape)


def model_from_matrices(
    checks: Any, priors: Any, observables: Any = None, names: Sequence[str] = ("checks", "priors", "observables")
) -> Model:
    """Returns the model with exactly these columns, none merged or left out. One prior stands for every column.

    Raises:
        BadInput: An argument, which messages call by its entry in `names`, is faulty, or their shapes disagree.
    """
    checks_name, priors_name, observables_name = names
    checks = binary_matrix(checks, checks_name)
    columns = checks.shape[1]
    observables = binary_matrix(np.zeros((0, columns)) if observables is None else observables, observables_name)
    if observables.shape[1] != columns:
        cure = "transpose it" if observables.shape[0] == columns else "both need a column for each error"
        raise BadInput(
            f"{observables_name} has the shape {observables.shape}, and {checks_name} has {columns:,} columns; {cure}"
        )
    if observables.shape[0] > MAX_OBSERVABLES:
        raise BadInput(f"{observables_name} has {observables.shape[0]:,} rows, and the limit is {MAX_OBSERVABLES:,}")
    priors = _numbers(priors, priors_name)
    priors = np.full(columns, priors) if priors.ndim == 0 else priors
    if priors.shape not in [(columns,), (1, columns), (columns, 1)]:
        cure = f"transpose {checks_name}" if priors.size == checks.shape[0] else "give a probability for each column"
        raise BadInput(f"{priors_name} has the shape {priors.shape}, and {checks_name} has {columns:,} columns; {cure}")
    priors = priors.astype(np.float64).ravel()
    wrong = np.flatnonzero(~((priors >= 0) & (priors <= 1)))
    if len(wrong):
        raise BadInput(
            f"{priors_name} holds {priors[wrong[0]]:g} for column {wrong[0]}; "
            "give probabilities from 0 to 1, and not log-likelihood ratios or percentages"
        )
    return Model(checks, observables, priors)


def dem_from_model(model: Model) -> stim.DetectorErrorModel:
    """Returns the model in Stim's form, with an error for each column."""
    targets = [f"D{row}" for row in range(model.num_detectors)] + [f"L{row}" for row in range(model.num_observables)]
    flips = vstack([model.checks, model.observables], format="csc")
    words, starts = [targets[row] for row in flips.indices.tolist()], flips.indptr.tolist()
    lines = [
        f"error({prior!r}) {' '.join(words[start:stop])}"
        for prior, start, stop in zip(model.priors.tolist(), starts, starts[1:], strict=False)
    ]
    if model.num_detectors:
        lines.append(f"detector D{model.num_detectors - 1}")
    if model.num_observables:
        lines.append(f"logical_observable L{model.num_observables - 1}")
    return stim.DetectorErrorModel("\n".join(lines))


def _numbers(given: Any, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(given)
    except ValueError:
        raise BadInput(f"{name} has rows of different lengths; give a whole array") from None
    if array.dtype.kind not in "biuf":
        raise BadInput(f"{name} must be an array of real numbers, not a {type(given).__name__} of {array.dtype}")
    return array
