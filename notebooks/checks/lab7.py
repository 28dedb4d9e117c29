"""Broken masking to diagnose."""

import numpy as np

from .base import Array, Function, call, exercise, numbers, require
from .code import Task, require_proof


def _round_key(x: Array, k: Array) -> list[Array]:
    high, low = k >> 16, k & 0xFFFF
    return [x ^ (high >> 2 | high << 14) << 16 ^ (low >> 12 | low << 4) & 0xFFFF ^ 0x80000001]


@exercise("7.1")
def two_products(answer: object) -> str:
    bench = Task(lambda a, b, c, d: [a & b ^ c & d], 4, 1, random_words=2).bench(answer)
    return require_proof(bench, "What is left of a mask that is in both operands of an XOR?")


@exercise("7.2")
def with_rand(answer: object) -> str:
    bench = Task(lambda a, b: [a & b], 2, 1, random_words=2).bench(answer)
    return require_proof(bench, "Which bits of the mask are random? Note which bit leaks.")


@exercise("7.3")
def key_schedule(answer: object) -> str:
    bench = Task(_round_key, 1, 1, key_words=1).bench(answer)
    return require_proof(bench, "The update only moves bits, so it can work on each share alone.")


@exercise("7.4")
def fold(answer: Function) -> str:
    folded = numbers(call(answer, np.arange(17)), 17)
    require(
        np.allclose(folded, folded[::-1]),
        "The result still depends on the mask: a weight of w and one of 16 - w must give the same.",
    )
    require(len(set(folded[:9])) == 9, "That throws the secret away too. Keep the weights 0 to 8 apart.")
    return "The mask is gone, and the secret is still there."
