"""The ways to decide whether an expression depends on a secret."""
