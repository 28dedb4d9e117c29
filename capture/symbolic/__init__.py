"""Images as symbolic execution takes them, and the paths that a leakage test must cover."""
