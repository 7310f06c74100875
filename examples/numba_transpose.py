"""A Numba kernel, tuned over three sizes and used at a fourth: python examples/numba_transpose.py

Afterwards, `autotune check examples/transpose.toml` tells whether its winners still hold.
"""

import numba
import numpy as np

import autotune


@numba.njit
def transpose(a, out, tile):
    """Writes its result into `out`. The best tile depends on how much of the matrix the caches hold."""
    n = len(a)
    for top in range(0, n, tile):
        for left in range(0, n, tile):
            for i in range(top, min(top + tile, n)):
                for j in range(left, min(left + tile, n)):
                    out[j, i] = a[i, j]


def matrices(n):
    """Gets the problem's keys, and returns the kernel's first arguments. It is not timed."""
    return np.random.default_rng(0).random((n, n), np.float32), np.zeros((n, n), np.float32)


def with_numpy(a):
    """Returns what `out` must hold after every call."""
    return a.T


if __name__ == "__main__":
    autotune.tune(
        transpose,
        {"tile": {"low": 2, "high": 256, "power_of_two": True}},
        sweep={"n": [128, 512, 2048]},
        setup=matrices,
        reference=with_numpy,
        defaults={"tile": 256},
        trials=5,
    )

    # No study had this size, so the lookup takes the nearest, and warns that it does.
    parameters = autotune.best("transpose", where={"n": 1500}, nearest=True)
    a, out = matrices(1500)
    transpose(a, out, **parameters)
    assert np.array_equal(out, a.T)
    print(f"n=1500 uses {parameters}")
