"""What each operation of a term does to numbers. They are uint32 arrays, which NumPy broadcasts."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from ....core.arrays import Array

_ONES = np.uint32(0xFFFF_FFFF)


class Entries:
    """The `detail` of a look-up: a table of constants whose length is a power of two."""

    def __init__(self, values: Array) -> None:
        self.values = values.astype(np.uint32)


def word(value: int) -> Array:
    """One number, as an array that fits any other."""
    return np.array([value], np.uint32)


@cache
def _moves(route: tuple[int, ...]) -> list[tuple[int, int]]:
    """Each distance by which a route moves bits to the left, with the bits that arrive so."""
    moves: dict[int, int] = {}
    for bit, source in enumerate(route):
        if source >= 0:
            moves[bit - source] = moves.get(bit - source, 0) | (1 << bit)
    return list(moves.items())


def _route(route: tuple[int, ...], a: Array) -> Array:
    result = word(0)
    for distance, bits in _moves(route):
        moved = a << np.uint32(distance) if distance >= 0 else a >> np.uint32(-distance)
        result = result | (moved & np.uint32(bits))
    return result


def _wide(a: Array) -> Array:
    return a.astype(np.uint64)


def _amount(b: Array) -> Array:
    return np.asarray(np.minimum(b, np.uint32(32)))


def _divisor(b: Array) -> Array:
    return np.asarray(np.maximum(b, np.uint32(1)))


def _minus_modulo(modulus: int, a: Array, b: Array) -> Array:
    """Both are below the modulus."""
    return np.asarray(a - b + np.where(a < b, np.uint32(modulus), np.uint32(0)))


#: Each takes the term's `detail` and then its inputs. Dividing by zero gives all ones, and leaves `a`.
_RULES: Mapping[str, Callable[..., Any]] = {
    "route": _route,
    "xor": lambda _, a, b: a ^ b,
    "and": lambda _, a, b: a & b,
    "add": lambda _, a, b: a + b,
    "multiply": lambda _, a, b: a * b,
    "high product": lambda _, a, b: (_wide(a) * _wide(b)) >> np.uint64(32),
    "divide": lambda _, a, b: np.where(b == 0, _ONES, a // _divisor(b)),
    "remainder": lambda _, a, b: np.where(b == 0, a, a % _divisor(b)),
    "left": lambda _, a, b: _wide(a) << _wide(_amount(b)),
    "right": lambda _, a, b: _wide(a) >> _wide(_amount(b)),
    "signed right": lambda _, a, b: a.astype(np.int32).astype(np.int64) >> _amount(b).astype(np.int64),
    "leading zeros": lambda _, a: 32 - np.frexp(a.astype(np.float64))[1],
    "is zero": lambda _, a: a == 0,
    "minus modulo": _minus_modulo,
    "look up": lambda table, index: table.values[index & np.uint32(len(table.values) - 1)],
}


def apply(op: str, detail: Any, inputs: Sequence[Array]) -> Array:
    return np.asarray(_RULES[op](detail, *inputs)).astype(np.uint32, copy=False)


def computed(op: str, detail: Any, inputs: Sequence[int]) -> int:
    """`apply`, for single numbers."""
    return int(apply(op, detail, list(map(word, inputs)))[0])


def deposited(numbers: Array, bits: int) -> Array:
    """The low bits of the numbers, moved in order to the positions of `bits`."""
    positions = [bit for bit in range(32) if (bits >> bit) & 1]
    route = tuple(positions.index(bit) if bit in positions else -1 for bit in range(32))
    return _route(route, numbers.astype(np.uint32))
