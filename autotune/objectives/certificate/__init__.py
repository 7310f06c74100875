"""A bound on the rate of the winner's events, in any study that names a count."""
