"""The implementations of Relay-BP, behind one interface."""
