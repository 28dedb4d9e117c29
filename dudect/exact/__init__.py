"""The exact constant-time check, which tracks secrets through the simulator."""
