"""The engine for one GPU, in Triton and torch."""
