"""An AND in two shares, in plain C. It leaks until it is hardened."""

from masklab.firmware import Function, Output, Random, Secret, Xor

TARGET = Function(
    "and2",
    files=["and2.c"],
    arguments=[
        Output("c", "uint32", 1, Xor(2)),
        Secret("a", "uint32", 1, Xor(2)),
        Secret("b", "uint32", 1, Xor(2)),
        Random("mask", "uint32"),
    ],
    reference=lambda a, b: a & b,
)
