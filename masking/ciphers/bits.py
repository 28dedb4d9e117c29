"""Moving bits within and between words."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import xor

from ..circuit import ONES, Word, ror


def _lower_halves(shift: int) -> int:
    """The lower `shift` bits of every group of twice as many: 0x55555555 for 1, 0x33333333 for 2."""
    return ONES // ((1 << shift) + 1)


def swapmove(a: Word, b: Word, shift: int, mask: int) -> tuple[Word, Word]:
    """SWAPMOVE (May, Penna and Clark): exchange b's bits under `mask` with a's bits `shift` higher."""
    difference = (b ^ a.ror(shift)) & mask
    return a ^ difference.rol(shift), b ^ difference


def swap_bits(a: Word, *steps: tuple[int, int]) -> Word:
    """The same within one word, for each shift and mask in turn."""
    for shift, mask in steps:
        difference = (a ^ a.ror(shift)) & mask
        a = a ^ difference ^ difference.rol(shift)
    return a


def exchange(words: Sequence[Word], steps: Iterable[tuple[int, int]]) -> list[Word]:
    """Transpose bits between words.

    A bit's address is its word's index and its position. Each step exchanges one bit of the index with one
    bit of the position. The same steps in reverse order undo it.
    """
    words = list(words)
    for index_bit, position_bit in steps:
        shift = 1 << position_bit
        partner = 1 << index_bit
        for i in range(len(words)):
            if not i & partner:
                words[i], words[i + partner] = swapmove(
                    words[i], words[i + partner], shift, _lower_halves(shift)
                )
    return words


def spread(word: Word, position_bits: Sequence[int]) -> list[Word]:
    """`exchange` on copies of one word, in fewer steps. Each result repeats one bit out of every group."""
    words = [word]
    for shift in (1 << bit for bit in position_bits):
        words = [half for whole in words for half in swapmove(whole, whole, shift, _lower_halves(shift))]
    return words


def move_bits(a: Word, moves: Mapping[int, int]) -> Word:
    """A bit permutation as rotated copies of a word, each supplying the bits under its mask."""
    return reduce(xor, ((a & ror(mask, -rotation)).ror(rotation) for rotation, mask in moves.items()))


def rotate_fields(a: Word, width: int, count: int) -> Word:
    """Rotate each field of 2, 4, 8, 16 or 32 bits right by `count`."""
    count %= width
    if width == 32 or count == 0:
        return a.ror(count)
    if (width, count) == (16, 8):
        return a.swap_bytes().ror(16)
    lowest_of_each_field = ONES // ((1 << width) - 1)
    low = lowest_of_each_field * ((1 << (width - count)) - 1)
    return move_bits(a, {count: low, count - width: low ^ ONES})
