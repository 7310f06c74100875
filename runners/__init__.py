"""Devices, worker processes, collectives and shared memory. Knows no workload."""
