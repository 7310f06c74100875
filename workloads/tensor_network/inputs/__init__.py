"""Networks from files and generators."""
