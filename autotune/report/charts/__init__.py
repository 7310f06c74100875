"""A study's records as figures. Each function gives none where the study leaves it nothing to draw."""
