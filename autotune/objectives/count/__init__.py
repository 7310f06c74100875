"""Counts of rare events: successive halving in the search, and a paired test on new inputs."""
