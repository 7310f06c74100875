"""A library call on its way from the arguments to the devices, and what is kept for the next call."""
