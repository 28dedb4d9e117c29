"""The proof that repaired machine code computes what the old code did."""
