"""Sinter, and the keywords of other Relay-BP decoders."""
