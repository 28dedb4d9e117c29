"""AES-128 and AES-256 in the three representations of Adomnicai and Peyrin, "Fixslicing AES-like Ciphers".

Fixsliced, the state is eight slices of two blocks. Slice i holds bit i of the byte in row r and column c
of block b at the position 8r + 2c + b. ShiftRows is left out, so after n rounds row r lags by n * r
columns, and MixColumns and the round keys make up for it.
"""

from collections.abc import Iterator, Sequence

from ....core.ciphers import aes
from ...circuit import Buffer, Circuit, Role, Word
from ..base import BlockCircuit
from ..bits import exchange, rotate_fields, spread, swap_bits
from .sbox import sub_bytes, undo_affine
from .sbox_orders import ORDERS

_ROUND_CONSTANTS = (0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40, 0x80, 0x1B, 0x36)
#: For each bit of a byte, the bits whose XOR it becomes when the byte is multiplied by x, and by x^2.
TIMES_X = ((7,), (0, 7), (1,), (2, 7), (3, 7), (4,), (5,), (6,))
TIMES_X2 = ((6,), (6, 7), (0, 7), (1, 6), (2, 6, 7), (3, 7), (4,), (5,))
#: ShiftRows swaps columns that are two apart, by how often it is done, and then neighbours in rows 1 and 3.
_FAR_SWAPS = {1: 0x0C0F0300, 2: 0x0F000F00, 3: 0x030F0C00}
_NEAR_SWAPS = 0x33003300


def transpose(words: Sequence[Word]) -> list[Word]:
    """Between slices and the words 2c + b, each a little-endian column. It is its own inverse."""
    return exchange(words, ((0, 0), (1, 1), (2, 2)))


def slice_twice(columns: Sequence[Word]) -> list[Word]:
    """The slices of two copies of one block."""
    return [word for pair in exchange(columns, ((0, 1), (1, 2))) for word in spread(pair, [0])]


def shift_rows(word: Word, times: int) -> Word:
    """ShiftRows on one slice, that many times."""
    if times % 4:
        word = swap_bits(word, (4, _FAR_SWAPS[times % 4]))
    if times % 2:
        word = swap_bits(word, (2, _NEAR_SWAPS))
    return word


def shift_columns(columns: Sequence[Word], times: int) -> list[Word]:
    """ShiftRows on a block that is not sliced."""
    for step in (1, 2):
        if rows := sum(0xFF << (8 * row) for row in range(4) if (row * times) & step):
            moved = [(columns[i] ^ columns[(i + step) % 4]) & rows for i in range(4 // step)]
            columns = [column ^ moved[i % len(moved)] for i, column in enumerate(columns)]
    return list(columns)


def below(word: Word, rows: int, lag: int) -> Word:
    """Brings to each byte the one `rows` further down its true column."""
    return rotate_fields(word.ror(8 * rows), 8, 2 * rows * lag)


def mix_columns(s: Sequence[Word], lag: int) -> Iterator[tuple[int, Word]]:
    """Row a of a column (a, b, c, d) becomes x(a + b) + b + (c + d). Yields each slice once it is known."""
    mixed = {}
    pairs = {}
    # Multiplying by x needs slice 7's pair early, so that slice starts first. It ends last, with slice 6.
    for i in (7, *range(7)):
        mixed[i] = below(s[i], 1, lag)
        pairs[i] = s[i] ^ mixed[i]
        mixed[i] ^= below(pairs[i], 2, lag)
        if i == 7:
            continue
        for done in (6, 7) if i == 6 else (i,):
            for bit in TIMES_X[done]:
                mixed[done] ^= pairs[bit]
            yield done, mixed[done]


def inverse_mix_columns(s: Sequence[Word], lag: int) -> list[Word]:
    """The inverse is MixColumns after adding x^2 (a + c) to each row a."""
    s = list(s)
    sums = [word ^ below(word, 2, lag) for word in s]
    for i in range(8):
        for bit in TIMES_X2[i]:
            s[i] ^= sums[bit]
    return [word for _, word in sorted(mix_columns(s, lag), key=lambda pair: pair[0])]


class AesCircuits(BlockCircuit):
    """Fixsliced AES, on two blocks at once.

    Args:
        reference: AES-128 or AES-256.
        period: The rounds after which the rows catch up: 4 for fully fixsliced, or 2 for semi-fixsliced.
        order: Which of `ORDERS` the S-box's gates come in.
        table: Whether the key schedule looks its S-box up in a table.
        refreshes_key: Whether the sliced key gets new masks. It holds each bit twice under one mask, and
            an AND with no random word of its own would let those two copies interact.
    """

    reference: aes.Aes
    blocks = 2
    linear_schedule = False

    def __init__(
        self,
        reference: aes.Aes,
        period: int = 4,
        order: str = "plain",
        table: bool = False,
        refreshes_key: bool = False,
    ) -> None:
        super().__init__(reference)
        self._period = period
        self._order = ORDERS[order]
        self._table = table
        self._refreshes_key = refreshes_key
        self._rounds = reference.rounds
        self._key_blocks = reference.key_bytes // 16

    @property
    def key_words(self) -> int:
        return 8 * (self._rounds + 1)

    def _lag(self, round: int) -> int:
        """How far the rows lag when this round's key is added."""
        return 0 if round == self._rounds else round % self._period

    def _catch_up(self, round: int) -> int:
        """How many times ShiftRows has to be done in this round."""
        return (self._lag(round - 1) + 1 - self._lag(round)) % 4

    def _sub_bytes(self, c: Circuit, s: Sequence[Word], new_round: bool = False) -> list[Word]:
        s = c.stage(s, new_round=new_round, sliced=True)
        with c.step("SubBytes"):
            s = sub_bytes(c, s, self._order)
        return c.stage(s, sliced=True)

    def _transpose(self, c: Circuit, words: Sequence[Word], new_round: bool = False) -> list[Word]:
        words = c.stage(words, new_round=new_round)
        with c.step("transposition"):
            return c.stage(transpose(words))

    def crypt(self, c: Circuit, decrypt: bool) -> None:
        output, block, keys = self.declare(c)
        with c.step("input"):
            s = self._transpose(c, [block[i % 2 * 4 + i // 2] for i in range(8)])
        s = self._decrypt(c, s, keys) if decrypt else self._encrypt(c, s, keys)
        s = self._transpose(c, s, new_round=True)
        with c.step("output"):
            for i, word in enumerate(s):
                output[i % 2 * 4 + i // 2] = word

    def _add_key(self, c: Circuit, word: Word, keys: Buffer, round: int, i: int) -> Word:
        with c.step("AddRoundKey"):
            return word ^ keys[8 * round + i]

    def _encrypt(self, c: Circuit, s: list[Word], keys: Buffer) -> list[Word]:
        s = [self._add_key(c, word, keys, 0, i) for i, word in enumerate(c.round(s))]
        for round in range(1, self._rounds + 1):
            s = self._sub_bytes(c, s, new_round=round > 1)
            with c.step("ShiftRows"):
                s = [shift_rows(word, self._catch_up(round)) for word in s]
            with c.step("MixColumns"):
                # Each slice gets its key as soon as it is mixed. The last round has no MixColumns.
                slices = mix_columns(list(s), self._lag(round)) if round < self._rounds else enumerate(s)
                for i, word in slices:
                    s[i] = self._add_key(c, word, keys, round, i)
        return s

    def _decrypt(self, c: Circuit, s: list[Word], keys: Buffer) -> list[Word]:
        for round in range(self._rounds, -1, -1):
            if round < self._rounds:
                s = self._sub_bytes(c, s, new_round=round < self._rounds - 1)
            with c.step("inverse SubBytes"):
                s = undo_affine(s) if round < self._rounds else c.round(s)
            s = [self._add_key(c, word, keys, round, i) for i, word in enumerate(s)]
            if round:
                if round < self._rounds:
                    with c.step("inverse MixColumns"):
                        s = inverse_mix_columns(s, self._lag(round))
                with c.step("inverse ShiftRows"):
                    s = [shift_rows(word, -self._catch_up(round)) for word in s]
                with c.step("inverse SubBytes"):
                    s = undo_affine(s)
        return s

    def key_schedule(self, c: Circuit) -> None:
        keys, key = c.buffer("keys", self.key_words, Role.KEYS), c.buffer("key", 4 * self._key_blocks)
        if self._table:
            self.expand_by_table(c, keys, key)
            self._slice_keys(c, keys)
        else:
            self.expand_sliced(c, keys, key)
            self._make_keys_lag(c, keys)

    def _slice_keys(self, c: Circuit, keys: Buffer) -> None:
        for round in filter(self._lag, range(self._rounds)):
            c.stage([])
            with c.step("the rows' lag"):
                keys.write(8 * round, shift_columns(keys.read(8 * round, 4), -self._lag(round)))
        for first in reversed(range(0, self.key_words, 8)):
            c.stage([])
            with c.step("transposition"):
                keys.write(first, slice_twice(keys.read(first, 4)))
        c.stage([])

    def _make_keys_lag(self, c: Circuit, keys: Buffer) -> None:
        count = 2 if c.looped and self._order is ORDERS["plain"] else 4  # words in one stage
        for round in filter(self._lag, range(self._rounds)):
            for first in range(8 * round, 8 * round + 8, count):
                c.stage([])
                with c.step("the rows' lag"):
                    keys.write(
                        first, [shift_rows(word, -self._lag(round)) for word in keys.read(first, count)]
                    )
        c.stage([])

    def expand_sliced(self, c: Circuit, keys: Buffer, key: Buffer, stride: int = 8) -> None:
        """Writes each round key as eight slices, `stride` words after the last. No address is secret."""
        # Bit i of a round constant is at the positions 2i and 2i + 1, once for each block.
        doubled = (
            sum(0b11 << (2 * i) for i in range(8) if (constant >> i) & 1) for constant in _ROUND_CONSTANTS
        )
        constants = c.table("constants", doubled)
        for round in range(self._key_blocks):
            with c.step("the key"):
                s = slice_twice(key.read(4 * round, 4))
                if self._refreshes_key:
                    s = [word.refresh() for word in s]
                keys.write(stride * round, s)
        for round in range(self._key_blocks, self._rounds + 1):
            s = self._sub_bytes(c, s)
            rotates = round % self._key_blocks == 0  # whether it has RotWord and a round constant
            with c.step("next round key"):
                constant = constants[round // self._key_blocks - 1]
                for i in range(8):
                    # SubWord of the last column enters column 0. Each column then adds all those before it.
                    k = keys[stride * (round - self._key_blocks) + i]
                    k ^= s[i].ror(14 if rotates else 6) & 0x03030303
                    if rotates:
                        k ^= constant.ror(2 * i) & 0b11
                    k ^= k.rol(2) & 0xFCFCFCFC
                    k ^= k.rol(4) & 0xF0F0F0F0
                    s[i] = keys[stride * round + i] = k
        c.stage(s, sliced=True)  # so that the last round's stage is like the others

    def expand_by_table(self, c: Circuit, keys: Buffer, key: Buffer, stride: int = 8) -> None:
        """Writes each round key as four columns. The S-box table's addresses depend on the key."""
        sbox = c.table("sbox", aes.SBOX.view("<u4").tolist())
        constants = c.table("constants", _ROUND_CONSTANTS)
        w = key.read(0, 4 * self._key_blocks)
        for round in range(self._key_blocks):
            keys.write(stride * round, w[4 * round : 4 * round + 4])
        for round in range(self._key_blocks, self._rounds + 1):
            w = c.stage(w)
            with c.step("next round key"):
                column = sbox.look_up(w[-1])
                if round % self._key_blocks == 0:
                    column = column.ror(8) ^ constants[round // self._key_blocks - 1]
                for i in range(4):
                    column = keys[stride * round + i] = column ^ w.pop(0)
                    w.append(column)
        c.stage(w)
