"""A recorded table as a workload."""

KERNEL_VERSION = "1"
