"""The integrals, determinants as bit strings, and the tables of excitations between them."""
