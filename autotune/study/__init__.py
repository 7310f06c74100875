"""From what users write to a study that can run: its tables, its space, its goal and its identity."""
