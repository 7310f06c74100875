"""Sinter, and other people's decoders."""
