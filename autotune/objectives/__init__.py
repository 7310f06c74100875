"""How each kind of metric is measured in a search, and how its winner is confirmed."""
