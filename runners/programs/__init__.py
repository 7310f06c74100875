"""Running other programs so that they never outlive the process that ran them."""
