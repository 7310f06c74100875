"""The Relay-BP decoder: its problems, its engines and its adapter."""

KERNEL_VERSION = "1"
EFFORT_KEYS = ("shots",)
