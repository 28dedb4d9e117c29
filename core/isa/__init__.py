"""Instruction sets: their decoders, and each processor's cycles and operand latches."""
