"""Products on one NVIDIA or AMD GPU, in Triton."""
