"""An autotuner for quantum HPC kernels."""
