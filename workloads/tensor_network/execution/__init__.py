"""Running a plan on a team of devices."""
