"""A problem's fingerprint follows its content, and nothing else."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

from workloads.contract import fingerprint


class Model:
    def __init__(self, size):
        self.size, self.itself = size, self


def with_one_at(place):
    return np.where(np.arange(10_000) == place, 1.0, 2.0)


@pytest.mark.parametrize(
    "make",
    [
        with_one_at,
        lambda n: np.array([1 + n * 1e-15]),
        lambda n: np.zeros(4, np.int32 if n % 2 else np.float32),
        lambda n: np.zeros((2, 3) if n % 2 else (3, 2)),
        lambda n: np.array([Model(n)]),
        lambda n: scipy.sparse.csr_array(with_one_at(n).reshape(100, 100)),
        lambda n: {(0, n): 1.0, 2: 3, "a": 4},
        lambda n: {frozenset({n}), "a"},
        lambda n: np.complex64(n),
        Model,
    ],
)
def test_a_fingerprint_follows_the_content(make):
    first, same, other = make(5000), make(5000), make(5001)
    assert fingerprint({"x": first}) == fingerprint({"x": same}) != fingerprint({"x": other})


def test_a_set_has_one_fingerprint_in_every_process():
    code = "from workloads.contract import fingerprint; print(fingerprint(set('abcdefgh')))"
    printed = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}, text=True)
        for seed in "12"
    }
    assert printed == {fingerprint(set("hgfedcba")) + "\n"}
