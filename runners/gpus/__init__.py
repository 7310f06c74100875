"""GPUs as the vendors' management libraries report them. Nothing here creates a GPU context."""
