"""`autotune check`: measuring a stored winner again, and judging whether it still holds."""
