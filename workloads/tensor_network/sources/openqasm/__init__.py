"""OpenQASM 2 and 3: `syntax` parses a file, `reader` runs its statements, and `definitions` expands its gates."""
