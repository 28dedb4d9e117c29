"""All randomness of a capture, from one seed."""

import secrets
from collections.abc import Callable
from enum import IntEnum
from typing import TypeAlias

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.integers import ceil_div
from ...core.parsing import whole_number

#: A seeded generator, or a function that gives that many bytes.
Randomness: TypeAlias = np.random.PCG64 | Callable[[int], bytes]
#: A seed that masklab draws is short enough to type again.
_FRESH_SEED_BITS = 48


class Stream(IntEnum):
    """What a stream is for. The numbers are part of what a seed means."""

    KEY = 0
    CLASSES = 1
    DATA = 2
    MASKS = 3
    NOISE = 4
    RUNS = 5
    CHIP = 6
    PAIRS = 7
    PAIR_ROWS = 8
    PUBLIC = 9
    CHIP_NOISE = 10


def choose_seed(seed: int | None) -> int:
    """The given seed, or a fresh one."""
    return (
        secrets.randbits(_FRESH_SEED_BITS) if seed is None else whole_number(seed, "the seed", 0, 2**64 - 1)
    )


def generator(seed: int, stream: Stream, *place: int) -> np.random.PCG64:
    """An independent generator for each purpose and place. NumPy keeps its raw output the same for ever."""
    return np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(int(stream), *place)))


def seed_of_run(seed: int, run: int) -> int:
    """The seed of one capture in a campaign. The first has the campaign's own."""
    if run == 0:
        return seed
    return int(generator(seed, Stream.RUNS, run).random_raw()) >> (64 - _FRESH_SEED_BITS)


def random_keys(random: np.random.PCG64, count: int) -> Array:
    """`count` words of 64 bits, such as the keys that decide each trace's noise."""
    return np.asarray(random.random_raw(count), "<u8")


def random_bytes(random: Randomness, count: int, width: int) -> Bytes:
    """Uniform bytes, [count, width]."""
    if callable(random):
        return np.frombuffer(random(count * width), np.uint8).reshape(count, width)
    words = random_keys(random, ceil_div(count * width, 8))
    return words.view(np.uint8)[: count * width].reshape(count, width)
