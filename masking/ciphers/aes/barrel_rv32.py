"""Barrel-shiftrows AES for a processor with some thirty registers and no rotations.

An S-box is never a subroutine, since its calls would cost too much. Its constant, 0x63, passes through
ShiftRows and MixColumns unchanged. So the round keys carry it, and no complement is ever computed.
"""

from collections.abc import Sequence

from ....core.ciphers import aes
from ...circuit import Circuit, Word
from ..bits import exchange
from .barrel import BYTES, BarrelAes, mix, unmix
from .fixsliced import transpose
from .sbox import constant_slice, sub_bytes, undo_affine

_CONSTANT = 0x63


def _plus_constant(s: Sequence[Word]) -> list[Word]:
    return [word ^ constant_slice(_CONSTANT, i) for i, word in enumerate(s)]


class WideBarrelAes(BarrelAes):
    """Barrel-shiftrows AES for RV32.

    With `whole_rounds`, a round is the body of the loop. Unrolled rounds would not fit a small cache.
    """

    def __init__(self, reference: aes.Aes, table: bool, whole_rounds: bool) -> None:
        super().__init__(reference, table=table)
        self.always_looped = self._whole_rounds = whole_rounds

    def _key_rows(self, c: Circuit, rows: list[Word], round: int) -> list[Word]:
        rows = c.stage(rows)
        with c.step("the S-box's constant"):
            constant = 0x01010101 * _CONSTANT if round > 0 else 0  # no S-box comes before round key 0
            return [row ^ constant for row in rows]

    def _substitute(self, c: Circuit, s: Sequence[Word], decrypt: bool) -> list[Word]:
        with c.step("inverse SubBytes" if decrypt else "SubBytes"):
            if decrypt:
                return undo_affine(sub_bytes(c, undo_affine(_plus_constant(s)), self._order))
            return _plus_constant(sub_bytes(c, s, self._order))

    def crypt(self, c: Circuit, decrypt: bool) -> None:
        if self._whole_rounds:
            self._crypt_by_rounds(c, decrypt)
        else:
            super().crypt(c, decrypt)

    def _crypt_by_rounds(self, c: Circuit, decrypt: bool) -> None:
        output, block, keys = self.declare(c)

        def add_keys(s: list[Word], round: int, row: int) -> None:
            with c.step("AddRoundKey"):
                s[row::4] = [word ^ keys[32 * round + 4 * i + row] for i, word in enumerate(s[row::4])]

        with c.step("packing"):
            s = [word for first in range(0, 32, 4) for word in exchange(block.read(first, 4), BYTES)]
            for row in range(4):
                s[row::4] = transpose(s[row::4])
        for done in range(self._rounds):
            s = c.stage(s, new_round=True)
            round = self._rounds - done if decrypt else done
            if decrypt:
                for row in range(4):
                    add_keys(s, round, row)
            if decrypt and done:
                with c.step("inverse MixColumns"):
                    for row in range(2):
                        unmix(s, row)
                    mix(s, shift=0)
            for row in range(4):
                if not decrypt:
                    add_keys(s, round, row)
                s[row::4] = self._substitute(c, s[row::4], decrypt)
                with c.step("ShiftRows"):
                    s[row::4] = [word.ror(8 * row * (-1 if decrypt else 1)) for word in s[row::4]]
            if not decrypt and done < self._rounds - 1:
                with c.step("MixColumns"):
                    mix(s, shift=0)
        s = c.stage(s, new_round=True)
        for row in range(4):
            add_keys(s, 0 if decrypt else self._rounds, row)
            with c.step("unpacking"):
                s[row::4] = transpose(s[row::4])
        with c.step("unpacking"):
            for first in range(0, 32, 4):
                output.write(first, exchange(s[first : first + 4], BYTES))
