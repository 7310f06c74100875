"""The Numba kernels against their specification."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workloads.tensor_network.cases import SHAPES, assert_product_as_specified
from workloads.tensor_network.engines.cpu.engine import CpuEngine
from workloads.tensor_network.engines.interface import Axis, fuse
from workloads.tensor_network.settings import Settings

DTYPES = ("float32", "float64", "complex64", "complex128")
LARGE = {
    "tall": ((), (2,) * 12, (2, 2, 2), (2, 2, 2)),
    "wide": ((), (2,) * 5, (2,) * 11, (3,)),
    "heavy": ((), (2,) * 9, (2,) * 6, (2,) * 10),
    "large primes": ((), (1031,), (5, 2), (521,)),
    "many small matrices": ((2,) * 10, (2, 2), (2,), (2,)),
}


def engine_with(tile_bytes):
    return lambda elements, tensors, dtype: CpuEngine(
        elements, tensors, np.dtype(dtype), Settings(cpu_tile_bytes=tile_bytes)
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", SHAPES | LARGE)
def test_a_product_is_as_specified(name, dtype):
    assert_product_as_specified(engine_with(Settings.cpu_tile_bytes), (SHAPES | LARGE)[name], dtype)


modes = st.lists(st.sampled_from([2, 2, 2, 3, 5]), max_size=5).map(tuple)


@given(st.tuples(modes, modes, modes, modes), st.sampled_from(DTYPES), st.integers(6, 18), st.integers(0, 99))
def test_any_shape_and_tile_size(shape, dtype, log2_tile, seed):
    assert_product_as_specified(engine_with(2**log2_tile), (shape[0][:3], *shape[1:]), dtype, seed)


def test_neighbours_fuse_only_where_every_tensor_walks_them_as_one():
    assert fuse([Axis(2, 3, 0, 6), Axis(3, 1, 0, 2)]) == (Axis(6, 1, 0, 2),)
    assert len(fuse([Axis(2, 3, 0, 1), Axis(3, 1, 0, 2)])) == 2
