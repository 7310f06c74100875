"""A plain Python function as a workload."""
