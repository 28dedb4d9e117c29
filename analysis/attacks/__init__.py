"""Key recovery by correlation power analysis."""
