"""The controller's side of a team: its processes, the channel to them, and the messages on it."""
