"""The Workload contract, the three kernels, and adapters for other programs."""
