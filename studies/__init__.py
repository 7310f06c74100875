"""Ready-to-run studies and job scripts; `autotune new` prints them."""
