"""From a Stim detector error model to matrices."""

import itertools
import re

import numpy as np
import stim
from numpy.typing import NDArray
from scipy.sparse import csc_array, vstack

from workloads.relay.inputs.model import Model
from workloads.support.stim_formats import MAX_DEM_WORDS, check_length, check_width

_ERROR = re.compile(r"^error(?:\[[^\]\n]*\])?\(([^)]*)\)(.*)", re.MULTILINE)
_END, _OBSERVABLE = -1, -2  # marks in the stream of targets


def model_from_dem(dem: stim.DetectorErrorModel, name: str = "the detector error model") -> Model:
    """Returns the model with one column per mechanism, in the order of their first mention.

    A target named twice in an error cancels, across `^` too. Errors with the same detectors and observables merge.
    Those that flip nothing, or never happen, are left out.

    Raises:
        BadInput: The model, which messages call `name`, is too large once its loops are written out.
    """
    text = str(dem)
    if "repeat" in text or "shift_detectors" in text:
        check_length(text, MAX_DEM_WORDS, name)
        text = str(dem.flattened())
    check_width(dem, name)
    # Stim's printed form is regular, and NumPy reads it many times faster than Python walks Stim's objects.
    errors = _ERROR.findall(text)
    priors = np.array([float(probability) for probability, _ in errors])
    targets = "".join([f"{targets} {_END} " for _, targets in errors])
    targets = targets.replace("D", "").replace("^", "").replace("L", f"{_OBSERVABLE} ")
    stream = np.fromstring(targets, dtype=np.int32, sep=" ")

    rows = stream + dem.num_detectors * np.roll(stream == _OBSERVABLE, 1).astype(np.int32)
    is_target = stream >= 0
    starts = np.concatenate([[0], np.cumsum(is_target)[stream == _END]]).astype(np.int32)
    flips = csc_array(
        (np.ones(starts[-1], np.uint8), rows[is_target], starts),
        shape=(dem.num_detectors + dem.num_observables, len(errors)),
    )
    flips.sum_duplicates()
    flips.data &= 1
    flips.eliminate_zeros()
    return _merged(flips, priors, dem.num_detectors, sort=False)


def keep_detectors(model: Model, kept: NDArray[np.intp]) -> Model:
    """Returns the model as seen by the detectors `kept` alone.

    Mechanisms that then look alike merge, in Stim's order.
    """
    return _merged(vstack([model.checks[kept], model.observables], format="csc"), model.priors, len(kept), sort=True)


def _merged(flips: csc_array, priors: NDArray[np.float64], detectors: int, sort: bool) -> Model:
    """Returns the model in which equal columns are merged. `flips` has the detectors' rows, then the observables'."""
    flips.sort_indices()
    symptoms = flips.indices.astype(">u4").tobytes()  # big-endian, so that bytes sort as the rows do
    bounds = (4 * flips.indptr.astype(np.int64)).tolist()
    chances = priors.tolist()
    first: dict[bytes, int] = {}
    for column, (start, stop) in enumerate(itertools.pairwise(bounds)):
        if start == stop:
            continue
        earlier = first.setdefault(symptoms[start:stop], column)
        if earlier != column:
            p, q = chances[earlier], chances[column]
            chances[earlier] = p * (1 - q) + q * (1 - p)
    ordered = [first[key] for key in sorted(first)] if sort else first.values()
    columns = np.array([column for column in ordered if chances[column] > 0], dtype=np.intp)
    flips = flips[:, columns]
    return Model(flips[:detectors], flips[detectors:], np.array(chances)[columns])
