"""A masked AND and a masked S-box."""

import numpy as np
from scipy import stats

from ...core.ciphers import gift
from .base import Array, Function, call, exercise, numbers, require
from .code import Task, require_proof

AND = Task(lambda a, b: [a & b], 2, 1, random_words=1)


def _sbox(*slices: Array) -> list[Array]:
    places = np.arange(32, dtype=np.uint32)
    cells = gift.SBOX[sum((word[:, None] >> places & 1) << i for i, word in enumerate(slices))]
    return [((cells >> i & 1).astype(np.uint32) << places).sum(axis=1, dtype=np.uint32) for i in range(4)]


@exercise("5.1")
def share(answer: Function) -> str:
    count, random = 100_000, np.random.default_rng(5)
    for secret in (0, 0xA7):
        values = np.full(count, secret, np.uint8)
        shares = numbers(call(answer, values, random), 2, count).astype(int)
        require(((shares[0] ^ shares[1]) == secret).all(), "The XOR of the two shares must be the value.")
        require(shares.min() >= 0 and shares.max() < 256, "Each share must be a byte.")
        for number, one in enumerate(shares):
            counts = np.bincount(one, minlength=256)
            require(
                counts.max() < count, f"Share {number} never changes. Each value needs a mask of its own."
            )
            missing = np.flatnonzero(counts == 0)[:1].tolist()
            require(not missing, f"Share {number} is never {missing}. Is the range of the mask one short?")
            require(stats.chisquare(counts).pvalue > 1e-9, f"Share {number} is not uniform.")
    return "Each share is uniform, whatever the secret."


@exercise("5.2")
def masked_and(answer: object) -> str:
    hint = "The random word must be in a sum before a second product joins it."
    return require_proof(AND.bench(answer), hint)


@exercise("5.3")
def toffoli(answer: object) -> str:
    hint = "Add the products to t one at a time, so that its mask covers every partial sum."
    return require_proof(Task(lambda t, a, b: [t ^ a & b], 3, 1).bench(answer), hint)


@exercise("5.4")
def masked_sbox(answer: object) -> str:
    hint = "Work share by share, and give each product to `toffoli`. a | b is a ^ b ^ (a & b)."
    return require_proof(Task(_sbox, 4, 4).bench(answer), hint)
