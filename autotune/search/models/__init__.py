"""What the search learns from its trials: their ranking, a surrogate model of it, and a memory limit."""
