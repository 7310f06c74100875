"""The database: `reader.Reader` reads it, `writer.Store` creates and writes it, `merging.merge` joins several."""
