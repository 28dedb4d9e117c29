"""A product mod 3,329 of a secret in arithmetic shares and a public polynomial."""

from masklab.firmware import Add, Function, Output, Public, Secret

TARGET = Function(
    "mul_public",
    files=["mul_public.S"],
    arguments=[
        Output("c", "uint16", 8, Add(2, modulus=3329)),
        Secret("s", "uint16", 8, Add(2, modulus=3329)),
        Public("b", "uint16", 8, below=3329),
        8,
    ],
    reference=lambda s, b: s * b % 3329,
)
