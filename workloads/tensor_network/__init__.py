"""Exact tensor-network contraction, sliced or distributed over devices."""

KERNEL_VERSION = "2"
