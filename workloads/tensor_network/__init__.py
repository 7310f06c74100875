"""Exact tensor-network contraction, sliced or distributed over devices."""

KERNEL_VERSION = "1"
EFFORT_KEYS = ("path_seconds", "sample_above_seconds")
