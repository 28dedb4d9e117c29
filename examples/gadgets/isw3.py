"""An AND in three shares, which calls a random generator."""

from masklab.firmware import Function, Output, Secret, Xor

TARGET = Function(
    "isw3",
    files=["isw3.c"],
    arguments=[
        Output("c", "uint32", 1, Xor(3)),
        Secret("a", "uint32", 1, Xor(3)),
        Secret("b", "uint32", 1, Xor(3)),
    ],
    reference=lambda a, b: a & b,
    word_generator="rng32",
)
