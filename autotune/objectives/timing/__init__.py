"""Noisy figures: repeated in the search, and compared in paired rounds on new inputs."""
