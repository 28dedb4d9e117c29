"""`Simulator`, the bench that needs no hardware, and its trace sources."""
