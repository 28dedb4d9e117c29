"""A conversion from arithmetic to Boolean shares. The shares of a and the random word go by value."""

from masklab.firmware import Add, Function, Output, Random, Secret, Xor

TARGET = Function(
    "a2b",
    files=["a2b.S"],
    arguments=[
        Output("x", "uint32", 1, Xor(2)),
        Secret("a", "uint32", sharing=Add(2, modulus=256)),
        Random("g", "uint32"),
    ],
    reference=lambda a: a,
)
