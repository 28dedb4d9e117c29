"""Leakage tests: each measures evidence in its own way, and all share one verdict."""
