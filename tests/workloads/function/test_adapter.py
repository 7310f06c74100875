import numpy as np
import pytest

from runners.rank import single_rank
from workloads.function.adapter import FunctionWorkload


@pytest.mark.parametrize("result", [None, 1j, np.complex128(1j), np.ones(3), {"state": np.ones(3)}, {"a": 1, "b": 2}])
def test_without_a_number_the_value_is_the_time(result, tmp_path):
    metrics = FunctionWorkload(lambda: result, {}, tmp_path).measure(single_rank("cpu"), {}, None, None).metrics
    assert metrics["value"] == metrics["seconds"] > 0
