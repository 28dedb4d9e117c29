"""Cleaning traces. Each step is a source that changes another's traces as they are read."""
