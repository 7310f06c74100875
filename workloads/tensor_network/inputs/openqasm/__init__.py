"""OpenQASM 2 and 3. `reader` is the way in, and the only module here that imports without the `openqasm` package."""
