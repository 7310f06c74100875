"""What the workloads share: settings, amounts of memory, and reading what users write."""
