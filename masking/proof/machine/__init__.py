"""A processor that runs one path on expressions, and lists what the leakage model exposes."""
