"""Selected CI as the active-space solver of PySCF."""
