"""Statistics that take traces batch by batch, and that can be merged."""
