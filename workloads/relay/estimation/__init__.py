"""Estimates of failure rates that are too small to count, by importance sampling and by splitting."""
