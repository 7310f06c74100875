"""One study over many problems. Each problem is stored as a study of its own, and all of them have the sweep's name."""
