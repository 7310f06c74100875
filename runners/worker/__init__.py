"""What runs in a rank's processes: a supervisor, and under it the worker that makes the calls."""
