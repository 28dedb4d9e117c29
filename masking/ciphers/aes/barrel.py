"""AES in the barrel-shiftrows representation (Adomnicai and Peyrin, section 3).

Eight blocks fill 32 words. Word 4i + r holds bit i of row r, with column c of block b at the position
8c + b. ShiftRows is then a rotation of whole words. The state lives in the output buffer.
"""

from collections.abc import Sequence

from ...circuit import Buffer, Circuit, Role, Word
from ..bits import exchange, spread
from .fixsliced import TIMES_X, TIMES_X2, AesCircuits, transpose
from .sbox import undo_affine

BYTES = ((0, 3), (1, 4))  # transposes a matrix of 4 by 4 bytes


def mix(state: Buffer | list[Word], shift: int) -> None:
    """MixColumns. Row a becomes x(a + b) + b + (c + d), after row r has turned by r times `shift`."""

    def read(i: int) -> tuple[Sequence[Word], Sequence[Word]]:
        rows = [state[4 * i + row].ror(shift * row) for row in range(4)]
        return rows, [rows[row] ^ rows[(row + 1) % 4] for row in range(4)]

    top = read(7)
    pairs = {7: top[1]}
    for i in range(8):
        rows, pairs[i] = read(i) if i < 7 else top
        for row in range(4):
            word = rows[(row + 1) % 4] ^ pairs[i][(row + 2) % 4]
            for bit in TIMES_X[i]:
                word ^= pairs[bit][row]
            state[4 * i + row] = word


def unmix(state: Buffer | list[Word], row: int) -> None:
    """Done for rows 0 and 1, this turns the `mix` that follows into its inverse."""
    sums = [state[4 * i + row] ^ state[4 * i + row + 2] for i in range(8)]
    for i, (first, *others) in enumerate(TIMES_X2):
        added = sums[first]
        for bit in others:
            added ^= sums[bit]
        state[4 * i + row] ^= added
        state[4 * i + row + 2] ^= added


class BarrelAes(AesCircuits):
    """AES on eight blocks at once, which are worked on in memory one row at a time."""

    blocks = 8

    @property
    def key_words(self) -> int:
        return 32 * (self._rounds + 1)

    def crypt(self, c: Circuit, decrypt: bool) -> None:
        state, block, keys = self.declare(c)
        for first in range(0, 32, 4):  # word 4b + r becomes row r of block b
            c.stage([])
            with c.step("columns to rows"):
                state.write(first, exchange(block.read(first, 4), BYTES))
        self._transpose_rows(c, state)
        last = self._rounds
        for done, round in enumerate(range(last, 0, -1) if decrypt else range(1, last + 1)):
            # Decryption adds a key before each inverse MixColumns. Otherwise the key joins the S-box's stage.
            unmixes = decrypt and done > 0
            if unmixes:
                self._add_keys(c, state, keys, round, new_round=True)
                self._unmix(c, state)
            key_round = round if decrypt else round - 1
            for row in range(4):
                c.stage([], new_round=row == 0 and not unmixes)
                with c.step("AddRoundKey"):
                    s = [state[4 * i + row] for i in range(8)]
                    if not unmixes:
                        s = [word ^ keys[32 * key_round + 4 * i + row] for i, word in enumerate(s)]
                s = self._substitute(c, s, decrypt)
                with c.step("inverse SubBytes" if decrypt else "SubBytes"):
                    for i, word in enumerate(s):
                        state[4 * i + row] = word
            c.stage([])
            if decrypt or round == last:
                self._shift_rows(c, state, -1 if decrypt else 1)
            else:
                self._mix(c, state, shift=8)
        self._add_keys(c, state, keys, 0 if decrypt else last)
        self._transpose_rows(c, state, new_round=True)
        for first in range(0, 32, 4):
            c.stage([])
            with c.step("rows to columns"):
                state.write(first, exchange(state.read(first, 4), BYTES))
        c.stage([])

    def _substitute(self, c: Circuit, s: Sequence[Word], decrypt: bool) -> list[Word]:
        with c.step("inverse SubBytes"):
            s = self._sub_bytes(c, undo_affine(s) if decrypt else s)
            return undo_affine(s) if decrypt else s

    def _key_rows(self, c: Circuit, rows: list[Word], round: int) -> list[Word]:
        """A round key's rows as the rounds want them."""
        return rows

    def _transpose_rows(self, c: Circuit, state: Buffer, new_round: bool = False) -> None:
        for row in range(4):
            c.stage([], new_round=new_round and row == 0)
            with c.step("transposition"):
                for i, word in enumerate(transpose([state[4 * i + row] for i in range(8)])):
                    state[4 * i + row] = word

    def _add_keys(self, c: Circuit, state: Buffer, keys: Buffer, round: int, new_round: bool = False) -> None:
        for first in range(0, 32, 4):
            c.stage([], new_round=new_round and first == 0)
            with c.step("AddRoundKey"):
                state.write(first, [state[at] ^ keys[32 * round + at] for at in range(first, first + 4)])
        c.stage([])

    def _shift_rows(self, c: Circuit, state: Buffer, direction: int) -> None:
        for first in range(0, 32, 4):
            with c.step("ShiftRows"):
                state.write(first + 1, [state[first + row].ror(8 * row * direction) for row in (1, 2, 3)])
            c.stage([])

    def _mix(self, c: Circuit, state: Buffer, shift: int) -> None:
        with c.step("MixColumns"):
            mix(state, shift)

    def _unmix(self, c: Circuit, state: Buffer) -> None:
        for row in range(2):
            with c.step("inverse MixColumns"):
                unmix(state, row)
            c.stage([])
        self._mix(c, state, shift=0)

    def key_schedule(self, c: Circuit) -> None:
        keys, key = c.buffer("keys", self.key_words, Role.KEYS), c.buffer("key", 4 * self._key_blocks)
        expand = self.expand_by_table if self._table else self.expand_sliced
        expand(c, keys, key, stride=32)
        for first in range(0, self.key_words, 32):
            c.stage([])
            with c.step("columns to rows"):
                columns = keys.read(first, 4) if self._table else transpose(keys.read(first, 8))[::2]
                rows = exchange(columns, BYTES)
            rows = self._key_rows(c, rows, first // 32)
            for row in (0, 2):
                rows = c.stage(rows)
                with c.step("each bit for eight blocks"):
                    for offset, current in enumerate(rows[:2], first + row):
                        for i, word in enumerate(spread(current, (2, 1, 0))):
                            keys[offset + 4 * i] = word
                rows = [*rows[2:], *rows[:2]]
            c.stage(rows)
