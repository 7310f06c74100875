"""What runs in a rank's processes: a keeper, and under it the worker that makes the calls."""
