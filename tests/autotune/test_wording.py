"""How figures are written."""

import numpy as np
import pytest

from autotune.wording import bound


@pytest.mark.parametrize(
    ("rate", "written"),
    [(0.001, "1.0e-3"), (np.float64(0.001), "1.0e-3"), (0.0010001, "1.1e-3"), (2.91e-7, "3.0e-7"), (0.0996, "1.0e-1")],
)
def test_a_bound_is_rounded_up_but_not_for_a_floats_own_error(rate, written):
    assert bound(rate) == written
