"""The engine for one CPU core, in Numba."""
