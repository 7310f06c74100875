"""Choosing the next configuration to measure."""
