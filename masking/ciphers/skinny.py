"""Skinny-128, after section 6 and appendix A of Adomnicai and Peyrin, "Fixslicing AES-like Ciphers".

skinny_layout.py has the layout. Four things differ from the paper:

- The state is kept complemented, which turns each NOR and XOR of the S-box into a bare Toffoli gate.
- With one block, the S-box works on one lane at a time, and no bits are swapped between its layers.
- In two rounds of four, additions of MixColumns share a rotation.
- Round keys are added after MixColumns. They then fill their words, so that in masked code every bit of a
  key word has a mask, as the scheduler assumes.
"""

from collections.abc import Sequence
from functools import reduce
from operator import xor

from ...core.ciphers import gift, skinny
from ..circuit import ONES, Buffer, Circuit, Role, Word, ror
from ..gadgets import BDLCU, TOFFOLI
from .base import BlockCircuit, CircuitOptions, Family, Program
from .skinny_layout import LOW_LANE, PERIOD, BitPositions, move, pack, unpack

#: The S-box: each slice in turn gains the product of two others. Neighbours share their first factor where
#: they can, since with one block that factor has to be cut out of its word.
_GATES = ((4, 7, 6), (0, 2, 3), (6, 2, 1), (5, 0, 4), (1, 0, 3), (7, 5, 6), (3, 5, 4), (2, 1, 7))

#: Steps of simultaneous additions, each to one row from another.
_Additions = Sequence[Sequence[tuple[int, int]]]
#: Two ways to turn the rows (a, b, c, d) into (a, b + c, a + c, a + c + d), and two ways back.
_MIX: Sequence[_Additions] = ([[(1, 2), (2, 0)], [(3, 2)]], [[(1, 2), (3, 0)], [(2, 0), (3, 2)]])
_UNMIX: Sequence[_Additions] = ([[(2, 0), (3, 2)], [(1, 2)]], [[(1, 0), (3, 2)], [(1, 2), (2, 0)]])
#: What every round adds to its output's rows: cell 8's constant, and the complement that MixColumns cancels.
_FIXED_ROWS = (0x00020000, 0, 0x00020000 ^ ONES, 0x00020000 ^ ONES)


def sub_cells(state: Sequence[Word], layout: BitPositions, inverse: bool) -> list[Word]:
    """The S-box, whose input has `layout`. Masked, it needs no fresh randomness."""
    s = list(state)
    factors: dict[int, Word] = {}  # the latest first factor, cut out of its word
    lane_mask = LOW_LANE if len(s) == 4 else ONES
    for target, first, second in reversed(_GATES) if inverse else _GATES:
        (t, t_lane), (a, a_lane), (b, b_lane) = map(layout.find, (target, first, second))
        if first not in factors:
            factors = {first: s[a] & (lane_mask << a_lane)}
        s[t] ^= factors[first].rol(t_lane - a_lane) & s[b].rol(t_lane - b_lane)
    return s


def mix_steps(layout: BitPositions, inverse: bool) -> list[dict[int, int]]:
    """For each step of MixColumns, its rotations and the rows that each one adds to."""

    def merged(additions: Sequence[tuple[int, int]]) -> dict[int, int]:
        masks: dict[int, int] = {}
        for target, source in additions:
            rotation = 2 * (layout.places[source] - layout.places[target]) % 32
            masks[rotation] = masks.get(rotation, 0) | layout.row_mask(target)
        return masks

    ways = [[merged(additions) for additions in way] for way in (_UNMIX if inverse else _MIX)]
    return min(ways, key=lambda steps: sum(map(len, steps)))


def mix_columns(word: Word, steps: Sequence[dict[int, int]]) -> Word:
    for masks in steps:
        word = reduce(xor, [(word & ror(mask, -turn)).ror(turn) for turn, mask in masks.items()], word)
    return word


def next_tweakey(rows: Sequence[Word], array: int) -> list[Word]:
    """TK1, TK2 or TK3, by its number from 0, a round on. Its rows are little-endian."""
    top = []
    for first in (0, 4):
        masks: dict[tuple[int, int], int] = {}
        for column, cell in enumerate(skinny.TWEAKEY_PERMUTATION[first : first + 4]):
            source = cell // 4, 8 * (cell - column) % 32
            masks[source] = masks.get(source, 0) | (0xFF << (8 * column))
        row = reduce(xor, (rows[at].ror(turn) & mask for (at, turn), mask in masks.items()))
        if array == 1:  # TK2's LFSR
            row = (row.rol(1) & 0xFEFEFEFE) ^ ((row ^ row.rol(2)).ror(7) & 0x01010101)
        elif array == 2:  # TK3's LFSR
            row = (row.ror(1) & 0x7F7F7F7F) ^ ((row ^ row.ror(6)).rol(7) & 0x80808080)
        top.append(row)
    return [*top, *rows[:2]]


class SkinnyCircuits(BlockCircuit):
    """Skinny-128. Each round has a key word for each word of the state, with the constants in it."""

    always_looped = True  # unrolled, the key schedule would be larger than the cipher

    def __init__(self, reference: skinny.Skinny, options: CircuitOptions) -> None:
        super().__init__(reference)
        self.blocks = int(options.settings.get("blocks", 1))
        # Run once for each share, the schedule would add its constants twice.
        self.linear_schedule = not options.masked
        # The rounds in a loop's body. Unrolled, masked code and code with no rotations outgrow 64 KB.
        fastest = reference.rounds if options.rotates and not options.masked else 2 * PERIOD
        self._stride = PERIOD if options.looped else fastest
        self._width = 4 * self.blocks
        self._layouts = [BitPositions.first(self.blocks)]
        for _ in range(PERIOD):
            self._layouts.append(self._layouts[-1].following())

    @property
    def key_words(self) -> int:
        return self._width * self.reference.rounds

    def crypt(self, c: Circuit, decrypt: bool) -> None:
        output, block, keys = self.declare(c)
        rounds = self.reference.rounds
        stride = self._stride
        with c.step("packing"):
            # A plain NOT would be put off until the next stage, and unrolled code has none.
            ones = ONES if stride < rounds else c.table("ones", [ONES])[0]
            s = [word ^ ones for word in pack(block.read(0, self._width))]
        for done in range(rounds):
            s = c.round(s) if done % stride else c.stage(s, new_round=True)
            s = self._undo_round(c, s, keys, rounds - 1 - done) if decrypt else self._round(c, s, keys, done)
        s = c.stage(s, new_round=True)
        with c.step("unpacking"):
            output.write(0, [~row for row in unpack(s)])

    def _round(self, c: Circuit, s: list[Word], keys: Buffer, round: int) -> list[Word]:
        layout = self._layouts[round % PERIOD]
        with c.step("SubCells"):
            s = sub_cells(s, layout, inverse=False)
        steps = mix_steps(layout.shifted(), inverse=False)
        with c.step("MixColumns"):
            s = [mix_columns(word, steps) for word in s]
        s = move(s, layout.following(), self._layouts[(round + 1) % PERIOD])
        with c.step("AddRoundTweakey"):
            return [word ^ keys[self._width * round + i] for i, word in enumerate(s)]

    def _undo_round(self, c: Circuit, s: list[Word], keys: Buffer, round: int) -> list[Word]:
        layout = self._layouts[round % PERIOD]
        with c.step("AddRoundTweakey"):
            s = [word ^ keys[self._width * round + i] for i, word in enumerate(s)]
        s = move(s, self._layouts[(round + 1) % PERIOD], layout.following())
        steps = mix_steps(layout.shifted(), inverse=True)
        with c.step("inverse MixColumns"):
            s = [mix_columns(word, steps) for word in s]
        with c.step("inverse SubCells"):
            return sub_cells(s, layout, inverse=True)

    def key_schedule(self, c: Circuit) -> None:
        """One loop leaves each round's two rows where its key words belong, and another slices them."""
        keys = c.buffer("keys", self.key_words, Role.KEYS)
        key = c.buffer("key", self.reference.key_bytes // 4)
        rounds = self.reference.rounds
        constants = c.table(
            "constants", ((bits & 0xF) | ((bits >> 4) << 8) for bits in gift.round_constants(rounds))
        )
        with c.step("the tweakey"):
            rows = key.read(0, self.reference.key_bytes // 4)
        for round in range(rounds):
            if round % 2 == 0:
                rows = c.stage(rows)
            with c.step("the round's rows"):
                constant = constants[round]
                top = reduce(xor, rows[0::4], constant & 0xF)
                second = reduce(xor, rows[1::4], constant >> 8)
                keys.write(self._width * round, [top, second])
            with c.step("next tweakey"):
                rows = [
                    row for at in range(0, len(rows), 4) for row in next_tweakey(rows[at : at + 4], at // 4)
                ]
        c.stage(rows)
        for round in range(rounds):
            if round % PERIOD == 0:
                c.stage([])
            layout = self._layouts[(round + 1) % PERIOD]
            first = self._width * round
            with c.step("into the round's layout"):
                top, second = keys[first], keys[first + 1].rol(8)
                for i in range(self._width):
                    keys[first + i] = layout.slice_key(top, second, i) ^ layout.constant(_FIXED_ROWS, i)
        c.stage([])


def _program(cipher: skinny.Skinny, options: CircuitOptions) -> Program:
    return SkinnyCircuits(cipher, options).program(options)


FAMILY = Family("skinny", _program, BDLCU, TOFFOLI)
