"""Which addresses machine code calls. That tells a subroutine's label in assembly from a loop's."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array


def _field(words: Array, lowest: int, bits: int, shift: int) -> Array:
    return ((words >> lowest) & ((1 << bits) - 1)) << shift


def _thumb(words: Array) -> Iterator[tuple[Array, Array]]:
    """Where there is a BL, and how far each reaches."""
    sign = _field(words, 10, 1, 0)
    high = ((_field(words, 29, 1, 0) ^ sign ^ 1) << 23) | ((_field(words, 27, 1, 0) ^ sign ^ 1) << 22)
    offset = high + _field(words, 0, 10, 12) + _field(words, 16, 11, 1) - (sign << 24)
    yield words & 0xD000_F800 == 0xD000_F000, offset + 4


def _rv32(words: Array) -> Iterator[tuple[Array, Array]]:
    """The same for JAL, for C.JAL and for AUIPC with JALR, each with the return address in ra."""
    offset = _field(words, 21, 10, 1) + _field(words, 20, 1, 11) + _field(words, 12, 8, 12)
    yield words & 0xFFF == 0x0EF, offset - _field(words, 31, 1, 20)
    fields = (3, 3, 1), (11, 1, 4), (2, 1, 5), (7, 1, 6), (6, 1, 7), (9, 2, 8), (8, 1, 10)
    yield words & 0xE003 == 0x2001, sum(_field(words, *each) for each in fields) - _field(words, 12, 1, 11)
    following = np.roll(words, -2)
    offset = _field(words, 12, 20, 12) + _field(following, 20, 11, 0) - _field(following, 31, 1, 11)
    yield (words & 0xFFF == 0x097) & (following & 0xF_FFFF == 0x80E7), offset


def called_addresses(architecture: str, start: int, code: bytes) -> set[int]:
    """The targets of the direct calls in code at `start`. Data that looks like a call adds one too."""
    finder = {"thumb": _thumb, "rv32": _rv32}.get(architecture)
    if finder is None:
        return set()
    halves = np.frombuffer(code, "<u2", len(code) // 2).astype(np.int64)
    words = halves | (np.roll(halves, -1) << 16)  # one at each halfword
    addresses = start + 2 * np.arange(len(words))
    targets = ((addresses + offset)[is_call] & 0xFFFF_FFFF for is_call, offset in finder(words))
    return {target for some in targets for target in some.tolist()}
