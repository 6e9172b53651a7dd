"""Evidence from the run and from the user: one module for each kind, listed in `rank.settings`."""
