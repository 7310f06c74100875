"""From a tree to a plan: layouts, splits, buffers and predicted times."""
