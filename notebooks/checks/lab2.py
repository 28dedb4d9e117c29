"""Bitslicing and fixslicing GIFT."""

from itertools import product
from math import lcm

import numpy as np

from ...core.ciphers import gift
from .base import Function, call, exercise, fresh, numbers, require
from .code import Task, require_cycles

_NIBBLES = Task(lambda x: [x >> 1 & 0x77777777 | (x & 0x11111111) << 3], 1, 1, shares=1)


def _slices(state: int) -> list[int]:
    bits = f"{state:064b}"
    return [int(bits[3 - i :: 4], 2) for i in range(4)]


@exercise("2.1")
def to_slices(answer: Function) -> str:
    for state in (
        *(1 << bit for bit in range(64)),
        *(int.from_bytes(fresh().bytes(8), "big") for _ in range(8)),
    ):
        got, right = [int(word) for word in numbers(call(answer, state), 4)], _slices(state)
        hint = (
            "Slice 0 comes first." if got == right[::-1] else "Bit j of slice i is bit 4j + i of the state."
        )
        require(got == right, f"For {state:#x} it gives {got}, not {right}. {hint}")
    return "Every bit goes to its place."


@exercise("2.2")
def sbox(answer: Function) -> str:
    outputs = sum(int(value) << 4 * cell for cell, value in enumerate(gift.SBOX))
    got = [int(word) for word in numbers(call(answer, *_slices(0xFEDCBA9876543210)), 4)]
    require(all(0 <= word < 1 << 16 for word in got), "Python's ~ gives a negative number. XOR with 0xFFFF.")
    right = _slices(outputs)
    wrong = [i for i in range(4) if got[i] != right[i]]
    require(not wrong or sorted(got) != sorted(right), "The four slices are right, but in another order.")
    for i in wrong[:1]:
        errors = [cell for cell in range(16) if (got[i] ^ right[i]) >> cell & 1]
        require(False, f"Output bit {i} is wrong for the inputs {errors}. Which two slices are both 1 there?")
    cells = fresh().integers(0, 16, 16)
    given, wanted = (sum(int(one) << 4 * j for j, one in enumerate(row)) for row in (cells, gift.SBOX[cells]))
    got = [int(word) for word in numbers(call(answer, *_slices(given)), 4)]
    require(
        got == _slices(wanted), f"It is wrong for the state {given:#x}. The gates must work on any slices."
    )
    return "It gives all 16 entries of the table at once."


@exercise("2.3")
def order(answer: Function) -> str:
    lengths = [int(length) for length in fresh().integers(1, 8, 4)]
    starts = np.cumsum([0, *lengths]).tolist()
    cycles = [start + (p + 1) % n for start, n in zip(starts, lengths, strict=False) for p in range(n)]
    for permutation, right, hint in (
        ([1, 2, 3, 0], 4, "Apply it again and again, and count until every position is back."),
        ([0, 1, 2], 1, "The identity has order 1."),
        ([1, 0, 3, 4, 2], 6, "All positions must be home at the same time, whatever their cycles."),
        (cycles, lcm(*lengths), "It must work for any permutation."),
    ):
        got = numbers(call(answer, list(permutation)))
        require(got == right, f"For {permutation} it gives {got:g}, not {right}. {hint}")
    return "It handles cycles of unequal length."


@exercise("2.4")
def move(answer: Function) -> str:
    """The expected moves are the paper's rotations, and are not derived as the student derives them."""
    for r, i in product((*range(8), int(fresh().integers(8, 28))), range(4)):
        down, across = ((0, -i), (-i, 0), (0, i), (i, 0))[r % 4]
        right = [(p // 4 + down) % 4 * 4 + (p + across) % 4 for p in range(16)]
        got = numbers(call(answer, i, r), 16).tolist()
        hint = "The bit belongs to cell layout(r)[p]. Where does layout(r + 1) keep that cell's successor?"
        if got == np.argsort(right).tolist():
            hint = "That is the inverse: entry p must say where the bit goes, not where it comes from."
        require(got == right, f"move({i}, {r}) is wrong. {hint}")
    return "All four slices stay lined up round after round."


@exercise("2.5")
def rotate_nibbles(answer: object) -> str:
    hint = "Three bits of every nibble move the same way, so one shift and one mask serve them all."
    return f"The outputs are right. {require_cycles(_NIBBLES.bench(answer), 12, hint)}"
