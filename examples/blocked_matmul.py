"""A program for the `command` workload: a matrix product in blocks. blocked_matmul.toml tunes it."""

import argparse
import json
import time

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--block", type=int, required=True)
parser.add_argument("--dtype", required=True)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

size, block = 384, options.block
a, b = np.random.default_rng(options.seed).random((2, size, size))
left, right, product = a.astype(options.dtype), b.astype(options.dtype), np.zeros((size, size), options.dtype)

began = time.perf_counter()
for i in range(0, size, block):
    for k in range(0, size, block):
        product[i : i + block] += left[i : i + block, k : k + block] @ right[k : k + block]
seconds = time.perf_counter() - began

# These `seconds` replace the tuner's own, which would include Python's start-up.
print(json.dumps({"seconds": seconds, "error": float(np.abs(product / (a @ b) - 1).max())}))
