"""A conversion from Boolean to arithmetic shares. The shares of x and the random word go by value."""

from masklab.firmware import Add, Function, Output, Random, Secret, Xor

TARGET = Function(
    "b2a",
    files=["b2a.S"],
    arguments=[
        Output("a", "uint32", 1, Add(2, modulus=256)),
        Secret("x", "uint32", sharing=Xor(2, bits=8)),
        Random("g", "uint32"),
    ],
    reference=lambda x: x,
)
