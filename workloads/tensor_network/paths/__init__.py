"""Contraction trees: finding, slicing and saving them."""
