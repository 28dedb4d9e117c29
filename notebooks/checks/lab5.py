"""A masked AND and a masked S-box."""

import numpy as np
from scipy import stats

from ...core.ciphers import gift
from .base import Array, Function, call, exercise, fresh, numbers, require
from .code import Task, require_proof

AND = Task(lambda a, b: [a & b], 2, 1, random_words=1)
TOFFOLI = Task(lambda t, a, b: [t ^ a & b], 3, 1)


def _sbox(*slices: Array) -> list[Array]:
    places = np.arange(32, dtype=np.uint32)
    cells = gift.SBOX[sum((word[:, None] >> places & 1) << i for i, word in enumerate(slices))]
    return [((cells >> i & 1).astype(np.uint32) << places).sum(axis=1, dtype=np.uint32) for i in range(4)]


@exercise("5.1")
def share(answer: Function) -> str:
    count, random = 100_000, fresh()
    for secret in (0, random.integers(1, 256)):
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
            steps = np.bincount(one[1:] ^ one[:-1], minlength=256)
            require(
                stats.chisquare(steps).pvalue > 1e-9, f"Share {number} of one byte tells that of the next."
            )
    values = random.integers(0, 256, count, np.uint8)
    first, second = (numbers(call(answer, values, fresh()), 2, count).astype(int) for _ in range(2))
    require(((first[0] ^ first[1]) == values).all(), "The XOR of the two shares must be the value.")
    require((first == second).mean() < 0.01, "Two calls give the same masks. Draw them from `random`.")
    leak = max(np.bincount(one ^ values).max() for one in first)
    require(leak < count / 100, "A share follows the value. The mask must not depend on it.")
    return "Each share is uniform, whatever the secret."


@exercise("5.2")
def masked_and(answer: object) -> str:
    hint = "The random word must be in a sum before a second product joins it."
    comment = require_proof(answer, AND.bench(answer), hint)
    AND.require_fresh_mask(answer)
    return comment


@exercise("5.3")
def toffoli(answer: object) -> str:
    hint = "Add the products to t one at a time, so that its mask covers every partial sum."
    return require_proof(answer, TOFFOLI.bench(answer), hint)


@exercise("5.4")
def masked_sbox(answer: object) -> str:
    hint = "Work share by share, and give each product to `toffoli`. a | b is a ^ b ^ (a & b)."
    return require_proof(answer, Task(_sbox, 4, 4).bench(answer), hint)
