"""The product of two strided tensors, on a CPU and on a GPU."""
