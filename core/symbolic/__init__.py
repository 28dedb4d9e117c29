"""Symbolic execution of machine code: every path of every call, with the inputs left as variables."""
