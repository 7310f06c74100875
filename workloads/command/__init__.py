"""Any program as a workload."""

KERNEL_VERSION = "1"
