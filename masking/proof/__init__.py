"""The exact first-order check of machine code."""
