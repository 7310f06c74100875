"""How much one candidate is measured: no more than it takes to see that it has lost."""
