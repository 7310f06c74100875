"""Choosing the winner and proving it on inputs that the search never saw."""
