"""Relay-BP on one CPU core, with a shot in each lane of a SIMD vector."""
