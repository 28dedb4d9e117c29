"""A device that checks tags and shows only its verdict and its time."""

import numpy as np

from ..core import MasklabError

TAG_BYTES = 8
#: The cycles for a wrong first byte, and for each right one, as in gcc's build of early_exit.c. They are not
#: measured anew, since a mark must not depend on the compiler that a machine has.
_LEAST_CYCLES, _BYTE_CYCLES = 117, 10


class TagOracle:
    """A device whose check of a secret tag ends at the first wrong byte.

    Call it with a tag of 8 bytes. It returns whether that is the right one, and the cycles that it took.

    Args:
        jitter: The standard deviation of Gaussian noise on the cycles.
        budget: How many queries it answers. The next raises `MasklabError`.
        seed: Fixes the secret tag and the noise.

    Attributes:
        queries: How many it has answered.

    >>> ask = TagOracle(seed=1)
    >>> ask(bytes(8))[0], ask.queries
    (False, 1)
    """

    def __init__(self, *, jitter: float = 0, budget: int = 1_000_000, seed: int | None = None) -> None:
        self._random = np.random.default_rng(seed)
        self._jitter, self._budget = jitter, budget
        self._tag = self._random.bytes(TAG_BYTES)
        self.queries = 0

    def __call__(self, tag: bytes | bytearray | list[int]) -> tuple[bool, float]:
        if len(tag) != TAG_BYTES:
            raise MasklabError(f"a tag has {TAG_BYTES} bytes, not {len(tag)}")
        if self.queries == self._budget:
            raise MasklabError(f"the device locks itself after {self._budget:,} queries")
        self.queries += 1
        right = next((at for at in range(TAG_BYTES) if tag[at] != self._tag[at]), TAG_BYTES)
        noise = self._jitter * self._random.standard_normal()
        return right == TAG_BYTES, _LEAST_CYCLES + _BYTE_CYCLES * right + noise
