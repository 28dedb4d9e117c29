"""What a built-in cipher costs in cycles, code, stack and randomness."""
