"""GIFT-64 and GIFT-128, fixsliced as in Adomnicai, Najm and Peyrin, "Fixslicing: A New GIFT Representation".

The state is four slices: slice i holds bit i of every cell. One slice never moves and the others follow
it, so the layout returns to the classical one only after 4 rounds (GIFT-64) or 5 (GIFT-128). Round keys
and constants are kept in the layout of their round. GIFT-64 runs two blocks, with nibbles interleaved.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ...core.ciphers import gift
from ..circuit import Buffer, Circuit, Role, Word
from .base import BlockCircuit, CircuitOptions
from .bits import exchange, move_bits, rotate_fields, swap_bits


def sub_cells(s: Sequence[Word]) -> list[Word]:
    """The S-box on four slices. Each non-linear step is a Toffoli gate, so masking needs no randomness."""
    s0, s1, s2, s3 = s
    s1 ^= s0 & s2
    s0 ^= s1 & s3
    s2 ^= s0 | s1
    s3 ^= s2
    s1 ^= s3
    s2 ^= s0 & s1
    return [~s3, s1, s2, s0]


def inverse_sub_cells(s: Sequence[Word]) -> list[Word]:
    s3, s1, s2, s0 = ~s[0], *s[1:]
    s2 ^= s0 & s1
    s1 ^= s3
    s3 ^= s2
    s2 ^= s0 | s1
    s0 ^= s1 & s3
    s1 ^= s0 & s2
    return [s0, s1, s2, s3]


def _swap_constant_bits(value: int, steps: Sequence[tuple[int, int]]) -> int:
    """`swap_bits`, on an integer."""
    for shift, mask in steps:
        difference = (value ^ (value >> shift)) & mask
        value ^= difference ^ (difference << shift)
    return value


def _updated(word: Word, times: int) -> Word:
    """The classical key update, which rotates a word's halves right by 2 and 12."""
    moves: dict[int, int] = {}
    for start, count in ((16, 2 * times % 16), (0, 12 * times % 16)):
        for rotation, mask in ((count, 0xFFFF >> count), (count + 16, 0xFFFF ^ (0xFFFF >> count))):
            moves[rotation] = moves.get(rotation, 0) | (mask << start)
    return move_bits(word, {rotation: mask for rotation, mask in moves.items() if mask})


class GiftCircuits(BlockCircuit, ABC):
    """What both sizes of GIFT share. The keys of each group of `layouts` rounds are all U and then all V."""

    reference: gift.Gift
    #: For each layout, the `swap_bits` steps that lead to it from the classical one.
    to_layout: Sequence[Sequence[tuple[int, int]]]

    def __init__(self, reference: gift.Gift, options: CircuitOptions) -> None:
        super().__init__(reference)
        self._masked = options.masked
        self._rotates = options.rotates
        self._on_the_fly = options.settings.get("round-keys") == "on-the-fly"

    @property
    def layouts(self) -> int:
        return len(self.to_layout)

    @property
    def key_words(self) -> int:
        return 4 if self._on_the_fly else 2 * self.reference.rounds

    @abstractmethod
    def pack(self, block: Buffer) -> list[Word]:
        """Read the input as four slices."""

    @abstractmethod
    def unpack(self, block: Buffer, s: Sequence[Word]) -> None:
        """Write four slices as the output."""

    @abstractmethod
    def perm_bits(self, s: Sequence[Word], layout: int, direction: int) -> list[Word]:
        """What is left of PermBits, or with a direction of -1 its inverse."""

    @abstractmethod
    def constant(self, bits: int) -> int:
        """A round's six bits and its fixed one, in the classical layout."""

    @abstractmethod
    def round_key(self, classical: Sequence[Word], layout: int) -> list[Word]:
        """U and V, from the four words of the classical schedule, the lowest first."""

    @abstractmethod
    def expand(self, c: Circuit, keys: Buffer, key: Buffer) -> None:
        """Write every round's key, in that round's layout."""

    def key_schedule(self, c: Circuit) -> None:
        keys, key = c.buffer("keys", self.key_words, Role.KEYS), c.buffer("key", 4)
        if self._on_the_fly:
            keys.write(0, [key[i].swap_bytes() for i in (3, 2, 1, 0)])
        else:
            self.expand(c, keys, key)

    def transpose(
        self,
        words: Sequence[Word],
        steps: Sequence[tuple[int, int]],
        inverted_bits: Sequence[int],
        back: bool = False,
    ) -> list[Word]:
        """`exchange`, on words in which the `inverted_bits` bits of each position are inverted.

        That is what reversing bytes does. Once such a bit is in the index, renaming the words undoes it.
        """
        for index_bit, position_bit in reversed(steps) if back else steps:
            flip = 1 << index_bit if position_bit in inverted_bits else 0
            if back:
                words = [words[i ^ flip] for i in range(4)]
            words = exchange(words, [(index_bit, position_bit)])
            if not back:
                words = [words[i ^ flip] for i in range(4)]
        return list(words)

    def key_index(self, round: int) -> int:
        """Where a round's U is among the round keys. Its V is `layouts` words further."""
        group, layout = divmod(round, self.layouts)
        return 2 * self.layouts * group + layout

    def crypt(self, c: Circuit, decrypt: bool) -> None:
        output, block, keys = self.declare(c)
        rounds = self.reference.rounds
        u, v = self.reference.keyed_slices
        constants = c.table(
            "constants",
            (
                _swap_constant_bits(self.constant(bits), self.to_layout[round % self.layouts])
                for round, bits in enumerate(gift.round_constants(rounds))
            ),
        )

        def add_round_key(s: list[Word], round: int) -> None:
            """Keys that are made on the fly follow the slices in `s`."""
            pair = None
            if self._on_the_fly:
                with c.step("the round key"):
                    if decrypt:
                        s[4:] = [_updated(s[7], -1), *s[4:7]]
                    pair = self.round_key(s[4:], round % self.layouts)
                    if not decrypt:
                        s[4:] = [*s[5:], _updated(s[4], 1)]
            with c.step("AddRoundKey"):
                s[u] ^= pair[0] if pair else keys[self.key_index(round)]
                s[v] ^= pair[1] if pair else keys[self.key_index(round) + self.layouts]
                s[3] ^= constants[round]

        with c.step("packing"):
            s = self.pack(block)
        if self._on_the_fly:
            with c.step("the key"):
                s += [_updated(word, rounds // 4) if decrypt else word for word in keys.read(0, 4)]
        for done, round in enumerate(reversed(range(rounds)) if decrypt else range(rounds)):
            s = c.round(s) if done % self.layouts else c.stage(s, new_round=True)
            if decrypt:
                add_round_key(s, round)
                with c.step("inverse PermBits"):
                    s[:4] = self.perm_bits(s[:4], round % self.layouts, -1)
                with c.step("inverse SubCells"):
                    s[:4] = inverse_sub_cells(s[:4])
            else:
                with c.step("SubCells"):
                    s[:4] = sub_cells(s[:4])
                with c.step("PermBits"):
                    s[:4] = self.perm_bits(s[:4], round % self.layouts, 1)
                add_round_key(s, round)
        s = c.stage(s, new_round=True)
        with c.step("unpacking"):
            self.unpack(output, s[:4])


class Gift128(GiftCircuits):
    """GIFT-128, as in sections 4.2 and 5.2 of the paper. Slice 3 never moves."""

    to_layout = (
        ((3, 0x11111111), (6, 0x03030303), (9, 0x00550055), (18, 0x00003333)),
        ((3, 0x11111111), (6, 0x03030303), (12, 0x000F000F), (24, 0x000000FF)),
        ((3, 0x11111111), (3, 0x0A0A0A0A), (9, 0x00550055), (15, 0x0000AAAA)),
        ((3, 0x11111111), (3, 0x0A0A0A0A), (6, 0x00CC00CC), (12, 0x0000F0F0)),
        (),
    )
    #: The key update, twice and thrice, in each layout.
    twice = (
        {16: 0x00003333, 1: 0x44444444, 15: 0x22220000, 17: 0x11110000, 31: 0x88888888},
        {4: 0x0F000F00, 6: 0x00030003, 28: 0xF000F000, 30: 0x00FC00FC},
        {16: 0x55555555, 24: 0xAAAAAAAA},
        {1: 0x70707070, 2: 0x03030303, 29: 0x80808080, 30: 0x0C0C0C0C},
        {4: 0x0FFF0000, 8: 0x000000FF, 20: 0xF0000000, 24: 0x0000FF00},
    )
    thrice = (
        {16: 0x0000CCCC, 15: 0x88880000, 17: 0x44440000, 23: 0x22222200, 24: 0x00000033, 25: 0x11111100},
        {5: 0x00070007, 6: 0x03000300, 29: 0x00F800F8, 30: 0xFC00FC00},
        {20: 0xAAAAAAAA, 24: 0x55555555},
        {1: 0x07070707, 13: 0x80800000, 14: 0x0000C0C0, 17: 0x70700000, 18: 0x00003030, 29: 0x08080808},
        {4: 0x00000FFF, 6: 0x03FF0000, 20: 0x0000F000, 22: 0xFC000000},
    )
    #: From bit i of cell j at the address j4 j3 : j2 j1 j0 i1 i0 to i0 i1 : j4 j3 j2 j1 j0.
    transposition = ((0, 3), (0, 1), (1, 4), (1, 2), (1, 0))

    @property
    def _inverted_bits(self) -> Sequence[int]:
        """The bits of each position that are left inverted, where reversing the bytes would cost too much."""
        return () if self._rotates or self.reference.sliced else (3, 4)

    def constant(self, bits: int) -> int:
        return (1 << 31) | bits

    def pack(self, block: Buffer) -> list[Word]:
        words = [word if self._inverted_bits else word.swap_bytes() for word in block.read(0, 4)]
        if self.reference.sliced:
            return words
        a, b, c, d = self.transpose(words[::-1], self.transposition, self._inverted_bits)
        return [a, c, b, d]

    def unpack(self, block: Buffer, s: Sequence[Word]) -> None:
        if not self.reference.sliced:
            s = self.transpose([s[0], s[2], s[1], s[3]], self.transposition, self._inverted_bits, back=True)[
                ::-1
            ]
        block.write(0, (word if self._inverted_bits else word.swap_bytes() for word in s))

    def round_key(self, classical: Sequence[Word], layout: int) -> list[Word]:
        return [swap_bits(word, *self.to_layout[layout]) for word in (classical[2], classical[0])]

    def perm_bits(self, s: Sequence[Word], layout: int, direction: int) -> list[Word]:
        if layout == 2:
            low, high = 0x00005555, 0x55550000
            if direction < 0:
                low, high = high, low
            return [
                swap_bits(s[0], (1, low)).ror(16),
                rotate_fields(s[1], 2, 1),
                swap_bits(s[2], (1, high)).ror(16),
                s[3],
            ]
        width, step = {0: (4, 1), 1: (16, 4), 3: (8, 6), 4: (32, 24)}[layout]
        return [rotate_fields(word, width, direction * (i + 1) * step) for i, word in enumerate(s)]

    def expand(self, c: Circuit, keys: Buffer, key: Buffer) -> None:
        """Ten classical rounds give every word in every layout.

        Ten rounds on, U and V have changed places and been updated twice and thrice (table 8).
        """
        with c.step("classical schedule"):
            v = [key[i].swap_bytes() for i in (3, 2, 1, 0)]  # round r's V is v[r], and its U is v[r + 2]
            for round in range(8):
                v.append(_updated(v[round], 1))
        if not c.looped:
            for round in (0, 5, 1, 6, 2, 7, 3, 8, 4, 9):  # neighbours share their constants
                self._spread(c, keys, round, v[round + 2], v[round])
            return
        with c.step("classical schedule"):
            keys.write(0, [*v[2:7], *v[0:5], *v[7:12], *v[5:10]])
        if self._masked:  # it runs once for each share, so a longer loop body pays
            for round in range(10):
                if round % 5 == 0:
                    c.stage([])
                self._spread(c, keys, round, keys[self.key_index(round)], keys[self.key_index(round) + 5])
        else:
            self._spread_in_short_loops(c, keys)
        c.stage([])

    def _spread(self, c: Circuit, keys: Buffer, round: int, u: Word, v: Word) -> None:
        """From one classical round key, those of every tenth round."""
        with c.step("into the round's layout"):
            pair = [swap_bits(word, *self.to_layout[round % 5]) for word in (u, v)]
        for later in range(round, 40, 10):
            with c.step("ten rounds on"):
                if later > round:
                    pair = self._ten_on(pair[0], pair[1], round % 5)
                keys[self.key_index(later)], keys[self.key_index(later) + 5] = pair

    def _ten_on(self, u: Word, v: Word, layout: int) -> list[Word]:
        return [move_bits(v, self.thrice[layout]), move_bits(u, self.twice[layout])]

    def _spread_in_short_loops(self, c: Circuit, keys: Buffer) -> None:
        for first in range(0, 20, 5):
            c.stage([])
            with c.step("into the round's layout"):
                for layout in range(4):
                    keys[first + layout] = swap_bits(keys[first + layout], *self.to_layout[layout])
        for first in range(0, 60, 10):
            c.stage([])
            with c.step("ten rounds on"):
                for layout, at in enumerate(range(first, first + 5)):
                    keys[at + 20], keys[at + 25] = self._ten_on(keys[at], keys[at + 5], layout)


class Gift64(GiftCircuits):
    """GIFT-64, as in sections 4.1 and 5.1 of the paper.

    Slice 0 never moves. Cell j of block b starts at the position j3 j2 b j1 j0.
    """

    blocks = 2
    to_layout = (
        ((16, 0x0000FF00), (7, 0x00AA00AA), (14, 0x0000CCCC)),
        ((2, 0x22222222), (16, 0x0000FF00)),
        ((2, 0x22222222), (7, 0x00AA00AA), (14, 0x0000CCCC)),
        (),
    )
    #: Four rounds on, U has rotated right by 2 and V by 12. Here is that update in each layout.
    update = (
        ({16: 0x0000FFFF, 15: 0xEEEE0000, 19: 0x11110000}, {1: 0x77777777, 29: 0x88888888}),
        ({2: 0x11111111, 22: 0x44444444, 26: 0x22222222, 30: 0x88888888}, {8: 0xFFFFFFFF}),
        ({16: 0xFF0000FF, 13: 0x00888800, 17: 0x00777700}, {3: 0x11111111, 31: 0xEEEEEEEE}),
        ({2: 0x33333333, 6: 0xCCCCCCCC}, {24: 0xFFFFFFFF}),
    )

    @property
    def transposition(self) -> Sequence[tuple[int, int]]:
        """To the address i1 i0 : j3 j2 b j1 j0, from i1 b : i0 j3 j2 j1 j0 or j3 b : j2 j1 j0 i1 i0."""
        return ((0, 2), (0, 3), (0, 4)) if self.reference.sliced else ((1, 4), (1, 3), (1, 1), (0, 2), (0, 0))

    @property
    def _order(self) -> Sequence[int]:
        return (0, 2, 1, 3) if self.reference.sliced else (1, 3, 0, 2)

    def constant(self, bits: int) -> int:
        one_block = 0x08000000 | ((bits >> 4) << 8) | (bits & 0xF)
        return one_block | (one_block << 4)

    @property
    def _inverted_bits(self) -> Sequence[int]:
        """The bits of each position that are left inverted, where reversing the bytes would cost too much."""
        if self._rotates:
            return ()
        return (3,) if self.reference.sliced else (3, 4)

    @property
    def _turn(self) -> int:
        """A sliced block has 16-bit slices, so its bytes are reversed only within each half of a word."""
        return 16 if self.reference.sliced else 0

    def pack(self, block: Buffer) -> list[Word]:
        words = [
            block[i] if self._inverted_bits else block[i].swap_bytes().ror(self._turn) for i in self._order
        ]
        return self.transpose(words, self.transposition, self._inverted_bits)

    def unpack(self, block: Buffer, s: Sequence[Word]) -> None:
        words = self.transpose(s, self.transposition, self._inverted_bits, back=True)
        for i, word in zip(self._order, words, strict=True):
            block[i] = word if self._inverted_bits else word.ror(self._turn).swap_bytes()

    def round_key(self, classical: Sequence[Word], layout: int) -> list[Word]:
        """The nibbles of U and V take the places of the two blocks, and then each fills both."""
        pair = swap_bits(classical[0], (8, 0x0000FF00), (4, 0x00F000F0), *self.to_layout[layout])
        u, v = pair & 0xF0F0F0F0, pair & 0x0F0F0F0F
        return [u ^ u.ror(4), v ^ v.rol(4)]

    def perm_bits(self, s: Sequence[Word], layout: int, direction: int) -> list[Word]:
        width, step = ((4, 1), (32, 8), (4, 3), (32, 24))[layout]
        return [rotate_fields(word, width, direction * i * step) for i, word in enumerate(s)]

    def expand(self, c: Circuit, keys: Buffer, key: Buffer) -> None:
        words: list[Word] = []
        with c.step("into the round's layout"):
            for layout in range(4):
                words += self.round_key([key[3 - layout].swap_bytes()], layout)
                keys[layout], keys[layout + 4] = words[-2:]
        for first in range(8, self.key_words, 8):
            words = c.stage(words)
            with c.step("four rounds on"):
                for i, word in enumerate(words):
                    layout, u_or_v = divmod(i, 2)
                    words[i] = move_bits(word, self.update[layout][u_or_v])
                    keys[first + 4 * u_or_v + layout] = words[i]
        c.stage(words)
