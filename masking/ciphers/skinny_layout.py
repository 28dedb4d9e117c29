"""Where each bit of Skinny-128's state lives when it is fixsliced.

Bit i of all cells is one slice. A word has 16 places of two bits: four for each column, one for each row.
With two blocks, a word is one slice and its two lanes are the blocks. With one, its lanes are two slices.

Nothing ever moves. ShiftRows, the exchange of rows that ends MixColumns and the S-box's final permutation
only change what a place or a word is called, and after four rounds all is back but for two columns' turn.
"""

from collections.abc import Sequence
from functools import reduce
from operator import xor
from typing import NamedTuple

from ..circuit import Word, ror
from .bits import exchange, swapmove

#: The layout repeats after this many rounds.
PERIOD = 4
#: The bit of a cell that each bit becomes at the end of the S-box.
RENAMED = (5, 3, 0, 4, 6, 7, 2, 1)
#: Each row's place in column 0, at first. No choice lets more of MixColumns' additions share a rotation.
_FIRST_PLACES = (0, 10, 3, 13)
#: The slices in the two lanes of each word, at first. Four rounds on, the same pairs are in other words.
#: In no round do two factors share a word, so a masked product never takes both shares of one.
_FIRST_PAIRS = ((0, 6), (2, 4), (1, 5), (3, 7))
LOW_LANE = 0x55555555


class BitPositions(NamedTuple):
    """The layout in one round: each row's place in column 0, and the slices of each word, lane 0 first."""

    places: tuple[int, ...]
    words: tuple[tuple[int, ...], ...]

    @classmethod
    def first(cls, blocks: int) -> "BitPositions":
        return cls(_FIRST_PLACES, _FIRST_PAIRS if blocks == 1 else tuple((bit,) for bit in range(8)))

    def shifted(self) -> "BitPositions":
        """After ShiftRows."""
        return self._replace(places=tuple((place - 4 * row) % 16 for row, place in enumerate(self.places)))

    def following(self) -> "BitPositions":
        """After a whole round."""
        *others, last = self.shifted().places
        return BitPositions(
            (last, *others), tuple(tuple(RENAMED[bit] for bit in word) for word in self.words)
        )

    def find(self, bit: int) -> tuple[int, int]:
        """A slice's word and lane."""
        return next((at, word.index(bit)) for at, word in enumerate(self.words) if bit in word)

    def row_mask(self, row: int) -> int:
        return 0x03030303 << (2 * (self.places[row] % 4))

    def constant(self, rows: Sequence[int], word: int) -> int:
        """One word of a public block, given as little-endian rows, in all the lanes that it fills."""
        lanes = self.words[word] * (2 // len(self.words[word]))
        return sum(
            ror((cells >> bit) & 0x01010101, -2 * place - lane)
            for cells, place in zip(rows, self.places, strict=True)
            for lane, bit in enumerate(lanes)
        )

    def slice_key(self, top: Word, second: Word, word: int) -> Word:
        """One word of the block whose rows are `top`, `top`, `second` and `top`."""
        bits = self.words[word]
        at = [2 * place for place in self.places]

        def pick(row: Word) -> Word:
            return reduce(xor, ((row.ror(bit) & 0x01010101).rol(lane) for lane, bit in enumerate(bits)))

        thrice = pick(top)
        key = pick(second).rol(at[2]) ^ thrice.rol(at[0]) ^ thrice.rol(at[1]) ^ thrice.rol(at[3])
        return key if len(bits) == 2 else key ^ key.rol(1)


def move(words: Sequence[Word], source: BitPositions, target: BitPositions) -> list[Word]:
    """Between layouts that are `PERIOD` rounds apart, or the same."""
    turn = 2 * (source.places[0] - target.places[0])
    return [words[source.words.index(slices)].ror(turn) for slices in target.words]


#: Each row's place within a column, and the column in which it starts.
_SLOTS = [place % 4 for place in _FIRST_PLACES]
_COLUMNS = [place // 4 for place in _FIRST_PLACES]
#: For one block and for two, the exchanges between a word's index and the three low bits of a position.
_TRANSPOSITIONS = {1: ((1, 2), (1, 0), (0, 1)), 2: ((0, 0), (1, 1), (2, 2))}


def pack(rows: Sequence[Word]) -> list[Word]:
    """From the little-endian rows of one block or two to the first layout."""
    blocks = len(rows) // 4
    words = [
        rows[4 * block + row].rol(8 * _COLUMNS[row])
        for row in map(_SLOTS.index, range(4))
        for block in range(blocks)
    ]
    words = exchange(words, _TRANSPOSITIONS[blocks])
    return words if blocks == 2 else _pair_up(words)


def unpack(words: Sequence[Word]) -> list[Word]:
    """The inverse of `pack`."""
    blocks = len(words) // 4
    words = exchange(words if blocks == 2 else _pair_up(words), _TRANSPOSITIONS[blocks][::-1])
    return [
        words[blocks * _SLOTS[row] + block].ror(8 * _COLUMNS[row])
        for block in range(blocks)
        for row in range(4)
    ]


def _pair_up(words: Sequence[Word]) -> list[Word]:
    """Between the transposition's slices (0, 4), (2, 6), (1, 5), (3, 7) and the first pairs, either way."""
    return [*swapmove(words[0], words[1], 0, LOW_LANE << 1), *words[2:]]
