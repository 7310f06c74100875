"""Parameters, constraints and neighbourhoods."""
