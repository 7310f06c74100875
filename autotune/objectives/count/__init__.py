"""Counts of rare events: successive halving, a paired comparison on new inputs, and a certificate."""
