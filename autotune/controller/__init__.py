"""The one process that owns a study: it proposes, has teams measure, and writes the store."""
