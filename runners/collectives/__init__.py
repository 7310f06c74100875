"""Tensor collectives: one interface over gloo, MPI and NCCL."""
