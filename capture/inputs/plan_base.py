"""What every input plan has: classes that are drawn at random, and pairs of values for follow-ups."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Bytes
from .seeds import Stream, generator, random_bytes

#: The number of follow-up pairs for the plan's own path. See follow_ups.py.
PAIRS = 8
WITHOUT_CLASSES = ("random", "random-secrets")


def constant(start: bytes, label: str, length: int) -> bytes:
    """`start`, cut to `length` or continued with SHAKE-128 of a label."""
    return (start + hashlib.shake_128(f"masklab {label}".encode()).digest(length))[:length]


def repeated(value: bytes, count: int) -> Bytes:
    """`count` copies of a value, [copy, byte], which may be changed."""
    return np.frombuffer(bytearray(value * count), np.uint8).reshape(count, len(value))


@dataclass(frozen=True)
class Block:
    """Some traces of a plan: each buffer's plain values, and the classes if the plan has any."""

    values: dict[str, Bytes]
    groups: Bytes | None


class InputPlan(ABC):
    """Which values each trace gets. A block of traces depends only on the seed and its own place."""

    #: The buffers in which the classes differ, and the fixed class's values for them, back to back.
    varied: tuple[str, ...]
    fixed: bytes
    #: How many follow-up pairs it has.
    pair_count = PAIRS

    def __init__(self, name: str, seed: int, vary: str | None) -> None:
        self.name = name
        self.seed = seed
        self.vary = vary
        self.has_classes = name not in WITHOUT_CLASSES

    def _classes(self, block: int, count: int, warm_up: bool) -> Bytes:
        """For each trace of a block, 0 if it is in the fixed class and 1 if it is in the random one."""
        random = generator(self.seed, Stream.CLASSES, block, warm_up)
        return np.asarray(random_bytes(random, count, 1)[:, 0] & 1, np.uint8)

    @abstractmethod
    def draw(self, block: int, count: int, warm_up: bool = False) -> Block:
        """Block number `block` of `count` traces. Warm-up calls follow the plan but are never recorded."""

    @abstractmethod
    def usual_values(self, random: np.random.PCG64, count: int) -> dict[str, Bytes]:
        """Values of no class, for every buffer."""

    @abstractmethod
    def pair_values(self, number: int, call: int, is_opposite: bool) -> dict[str, Bytes]:
        """What one call of a follow-up has in place of the usual values, [class, byte]."""

    @abstractmethod
    def sealed(self, values: dict[str, Bytes]) -> dict[str, Bytes]:
        """The values, made fit to pass to the code."""

    def describe(self) -> dict[str, Any]:
        """Its part of a trace set's meta.json."""
        return {
            "plan": self.name,
            "fixed": self.fixed.hex() if self.has_classes else None,
            "seed": self.seed,
        }
