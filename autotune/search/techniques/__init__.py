"""The techniques that the bandit shares its trials among."""
