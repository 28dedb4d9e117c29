"""Leakage models: the effects that a processor may have, and how strongly a chip shows each."""
