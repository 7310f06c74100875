"""Memory experiments: sampling shots, sharing them among devices, and counting failures."""
