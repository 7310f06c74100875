"""Products on one CPU core, in Numba over BLAS."""
